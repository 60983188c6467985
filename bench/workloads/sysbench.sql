-- The table and the transaction of sysbench's oltp_write_only, with --rand-type=uniform.
CREATE TABLE sbtest1 (
    id serial,
    k integer NOT NULL DEFAULT 0,
    c char(120) NOT NULL DEFAULT '',
    pad char(60) NOT NULL DEFAULT '');

-- Groups of eleven digits between dashes.
CREATE FUNCTION digits(seed integer, groups integer) RETURNS text
    RETURN left(repeat(right('0000000000' || hashint4extended(seed, groups), 11) || '-', groups), -1);

INSERT INTO sbtest1 SELECT i, 1 + abs(hashint4(i) % :size), digits(i, 10), digits(i, 5)
    FROM generate_series(1, :size) i;
ALTER TABLE sbtest1 ADD PRIMARY KEY (id);
CREATE INDEX k_1 ON sbtest1 (k);

CREATE PROCEDURE backlog(size integer, changes integer) LANGUAGE plpgsql AS $$
DECLARE
    chosen integer;
BEGIN
    FOR i IN 1..changes / 4 LOOP
        chosen := pick(size);
        UPDATE sbtest1 SET k = k + 1 WHERE id = chosen;
        chosen := pick(size);
        UPDATE sbtest1 SET c = digits(-i, 10) WHERE id = chosen;
        chosen := pick(size);
        DELETE FROM sbtest1 WHERE id = chosen;
        INSERT INTO sbtest1 VALUES (chosen, pick(size), digits(size + i, 10), digits(size + i, 5));
        COMMIT;
    END LOOP;
END $$;
