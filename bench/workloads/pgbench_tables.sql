-- The tables of "pgbench --initialize": 100,000 accounts and ten tellers for each branch.
CREATE FUNCTION branches(size integer) RETURNS integer RETURN greatest(size / 100000, 1);

CREATE TABLE pgbench_branches (bid integer NOT NULL, bbalance integer, filler char(88));
CREATE TABLE pgbench_tellers (tid integer NOT NULL, bid integer, tbalance integer, filler char(84));
CREATE TABLE pgbench_accounts (aid integer NOT NULL, bid integer, abalance integer, filler char(84));
CREATE TABLE pgbench_history (
    tid integer, bid integer, aid integer, delta integer, mtime timestamp, filler char(22));

INSERT INTO pgbench_branches SELECT i, 0 FROM generate_series(1, branches(:size)) i;
INSERT INTO pgbench_tellers SELECT i, (i - 1) / 10 + 1, 0
    FROM generate_series(1, 10 * branches(:size)) i;
INSERT INTO pgbench_accounts SELECT i, (i - 1) / 100000 + 1, 0, '' FROM generate_series(1, :size) i;

ALTER TABLE pgbench_branches ADD PRIMARY KEY (bid);
ALTER TABLE pgbench_tellers ADD PRIMARY KEY (tid);
ALTER TABLE pgbench_accounts ADD PRIMARY KEY (aid);
ALTER TABLE pgbench_history REPLICA IDENTITY FULL;
