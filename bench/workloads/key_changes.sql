-- One update in each transaction; every fourth changes the key.
\ir items_table.sql

CREATE PROCEDURE backlog(size integer, changes integer) LANGUAGE plpgsql AS $$
DECLARE
    item integer;
BEGIN
    FOR i IN 1..changes LOOP
        item := pick(size);
        UPDATE items SET id = CASE WHEN i % 4 = 0 THEN -id ELSE id END, version = version + 1
            WHERE id IN (item, -item);
        COMMIT;
    END LOOP;
END $$;
