-- One new row in each transaction.
\ir events_table.sql

CREATE PROCEDURE backlog(size integer, changes integer) LANGUAGE plpgsql AS $$
BEGIN
    FOR i IN 1..changes LOOP
        INSERT INTO events VALUES (i, pick(100), now(), md5(i::text));
        COMMIT;
    END LOOP;
END $$;
