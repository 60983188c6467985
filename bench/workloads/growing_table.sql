-- A table that is analyzed while empty; each transaction adds a row and updates an earlier one.
\ir items_table.sql

CREATE PROCEDURE backlog(size integer, changes integer) LANGUAGE plpgsql AS $$
DECLARE
    item integer;
BEGIN
    -- Or the source itself would scan the table for each update.
    SET enable_seqscan = off;
    FOR i IN 1..changes / 2 LOOP
        item := pick(size + i);
        INSERT INTO items VALUES (size + i, 0, md5(i::text));
        UPDATE items SET version = version + 1 WHERE id = item;
        COMMIT;
    END LOOP;
END $$;
