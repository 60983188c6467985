-- One update in each transaction, of a row anywhere in the table.
\ir items_table.sql

CREATE PROCEDURE backlog(size integer, changes integer) LANGUAGE plpgsql AS $$
DECLARE
    item integer;
BEGIN
    FOR i IN 1..changes LOOP
        item := pick(size);
        UPDATE items SET version = version + 1, note = md5(i::text) WHERE id = item;
        COMMIT;
    END LOOP;
END $$;
