-- A thousand new rows in each transaction.
\ir events_table.sql

CREATE PROCEDURE backlog(size integer, changes integer) LANGUAGE plpgsql AS $$
BEGIN
    FOR low IN 1..changes BY 1000 LOOP
        INSERT INTO events SELECT i, pick(100), now(), md5(i::text)
            FROM generate_series(low, least(low + 999, changes)) i;
        COMMIT;
    END LOOP;
END $$;
