-- The writes of pgbench's built-in script simple-update.
\ir pgbench_tables.sql

CREATE PROCEDURE backlog(size integer, changes integer) LANGUAGE plpgsql AS $$
DECLARE
    account integer;
    amount integer;
BEGIN
    FOR i IN 1..changes / 2 LOOP
        account := pick(size);
        amount := pick(10001) - 5001;
        UPDATE pgbench_accounts SET abalance = abalance + amount WHERE aid = account;
        INSERT INTO pgbench_history VALUES
            (pick(10 * branches(size)), pick(branches(size)), account, amount, CURRENT_TIMESTAMP);
        COMMIT;
    END LOOP;
END $$;
