-- source
DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY '{alike, rehashed, flattened, keyless}'::text[] LOOP
        EXECUTE format('CREATE TABLE %1$s (id int, part int, v text %2$s) PARTITION BY LIST (part);
            CREATE TABLE %1$s_0 PARTITION OF %1$s FOR VALUES IN (0);
            CREATE TABLE %1$s_1 (v text, part int NOT NULL, id int NOT NULL);
            ALTER TABLE %1$s ATTACH PARTITION %1$s_1 FOR VALUES IN (1);
            CREATE TABLE %1$s_rest PARTITION OF %1$s DEFAULT PARTITION BY RANGE (id);
            CREATE TABLE %1$s_low PARTITION OF %1$s_rest FOR VALUES FROM (MINVALUE) TO (12);
            CREATE TABLE %1$s_high PARTITION OF %1$s_rest DEFAULT',
            name, CASE name WHEN 'keyless' THEN '' ELSE ', PRIMARY KEY (id, part)' END);
    END LOOP;
END $$;
ALTER TABLE keyless_0 REPLICA IDENTITY FULL;
ALTER TABLE keyless_1 REPLICA IDENTITY FULL;
ALTER TABLE keyless_low REPLICA IDENTITY FULL;
ALTER TABLE keyless_high REPLICA IDENTITY FULL;

CREATE PROCEDURE pg_temp.for_each_table(command text) LANGUAGE plpgsql AS $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY '{alike, rehashed, flattened, keyless}'::text[] LOOP
        EXECUTE format(command, name);
    END LOOP;
END $$;
-- target
CREATE TABLE flattened (id int PRIMARY KEY, part int, v text);
CREATE TABLE rehashed (id int, part int, v text, PRIMARY KEY (id, part)) PARTITION BY HASH (id);
CREATE TABLE rehashed_a PARTITION OF rehashed FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE rehashed_b PARTITION OF rehashed FOR VALUES WITH (MODULUS 2, REMAINDER 1);
CREATE TABLE keyless (id int, part int, v text) PARTITION BY LIST (v);
CREATE TABLE keyless_a PARTITION OF keyless FOR VALUES IN ('odd');
CREATE TABLE keyless_b PARTITION OF keyless DEFAULT;
-- step
CALL pg_temp.for_each_table('INSERT INTO %s SELECT n, CASE WHEN n < 100 THEN n %% 3 ELSE 1 END,
    CASE n %% 2 WHEN 1 THEN ''odd'' END FROM ids');
-- step
CALL pg_temp.for_each_table('UPDATE %s SET v = CASE WHEN v IS NULL THEN ''odd'' END
    WHERE id IN (TABLE ids)');
-- step
CALL pg_temp.for_each_table('UPDATE %s SET part = (part + 1) %% 3 WHERE id IN (TABLE ids)');
-- step
CALL pg_temp.for_each_table('DELETE FROM %s WHERE id IN (TABLE ids) AND id %% 4 = 0');
-- step
CALL pg_temp.for_each_table('TRUNCATE %1$s_1, %1$s_high');
-- step
CALL pg_temp.for_each_table('TRUNCATE %s');
-- compare
SELECT 1, * FROM alike UNION ALL SELECT 2, * FROM rehashed UNION ALL SELECT 3, * FROM flattened
UNION ALL SELECT 4, * FROM keyless ORDER BY 1, 2, 3;
