-- source
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TABLE keyed (id int2 PRIMARY KEY, i int4, n numeric(5, 2), s varchar(5), d date,
    t timestamp(0), m mood, a int4[], big text);
ALTER TABLE keyed ALTER big SET STORAGE EXTERNAL;
CREATE TABLE unindexed (LIKE keyed INCLUDING ALL);
CREATE TABLE keyless (LIKE keyed INCLUDING STORAGE);
ALTER TABLE keyless REPLICA IDENTITY FULL;
-- target
CREATE TABLE keyless (own serial, big text, a int8[], m text, t timestamptz, d timestamp, s text,
    n numeric(12, 4), i numeric, id int8, first int8 GENERATED ALWAYS AS (a[1]) STORED);
CREATE TABLE unindexed (LIKE keyless INCLUDING GENERATED);
ALTER TABLE unindexed ALTER own ADD GENERATED ALWAYS AS IDENTITY;
CREATE TABLE keyed (LIKE unindexed INCLUDING ALL, PRIMARY KEY (id));
-- step
INSERT INTO keyed SELECT n, -2147483648, 999.9, 'a  ', '2001-02-03', '2001-02-03 04:05:06', 'sad',
    ARRAY[n, NULL], repeat('x', CASE WHEN n < 100 THEN 3000 END) FROM ids;
INSERT INTO unindexed SELECT * FROM keyed WHERE id IN (TABLE ids);
INSERT INTO keyless SELECT * FROM keyed WHERE id IN (TABLE ids);
-- step
UPDATE keyed SET m = 'glad', n = -0.01 WHERE id IN (TABLE ids);
UPDATE unindexed SET m = 'glad', n = -0.01 WHERE id IN (TABLE ids);
UPDATE keyless SET m = 'glad', n = -0.01 WHERE id IN (TABLE ids);
-- step
UPDATE keyed SET id = -id WHERE id IN (TABLE ids);
UPDATE unindexed SET id = -id WHERE id IN (TABLE ids);
UPDATE keyless SET id = -id WHERE id IN (TABLE ids);
-- step
DELETE FROM keyed WHERE -id IN (TABLE ids) AND id % 2 = 0;
DELETE FROM unindexed WHERE -id IN (TABLE ids) AND id % 2 = 0;
DELETE FROM keyless WHERE -id IN (TABLE ids) AND id % 2 = 0;
-- compare
SELECT id, i, n::numeric(12, 4), s, d::timestamp, t::timestamptz, m, a, md5(big)
FROM (TABLE keyed UNION ALL TABLE unindexed UNION ALL TABLE keyless) AS everything ORDER BY id;
-- check
-- No update has been turned into a delete and an insert, which would draw new numbers.
SELECT bool_and(own <= 24) AND count(*) = 36
FROM (TABLE keyed UNION ALL TABLE unindexed UNION ALL TABLE keyless) AS everything WHERE id < 0;
