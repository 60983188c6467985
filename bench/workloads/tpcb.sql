-- The writes of pgbench's built-in script tpcb-like.
\ir pgbench_tables.sql

CREATE PROCEDURE backlog(size integer, changes integer) LANGUAGE plpgsql AS $$
DECLARE
    account integer;
    teller integer;
    branch integer;
    amount integer;
BEGIN
    FOR i IN 1..changes / 4 LOOP
        account := pick(size);
        teller := pick(10 * branches(size));
        branch := pick(branches(size));
        amount := pick(10001) - 5001;
        UPDATE pgbench_accounts SET abalance = abalance + amount WHERE aid = account;
        UPDATE pgbench_tellers SET tbalance = tbalance + amount WHERE tid = teller;
        UPDATE pgbench_branches SET bbalance = bbalance + amount WHERE bid = branch;
        INSERT INTO pgbench_history VALUES (teller, branch, account, amount, CURRENT_TIMESTAMP);
        COMMIT;
    END LOOP;
END $$;
