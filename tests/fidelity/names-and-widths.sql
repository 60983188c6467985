-- source
CREATE SCHEMA "a.b ""c"" $$ %s";
CREATE TABLE "a.b ""c"" $$ %s"."'; DROP TABLE t; --\" ("select" int PRIMARY KEY, "$1" int, "a
b" text, "日本語" int, "A" int, a int);
CREATE TABLE t (t int PRIMARY KEY, v int, c1 int, excluded int);
CREATE TABLE v (owner int, address int, image int, hits int, wanted int, n int, t int);
CREATE TABLE changed (taken int GENERATED ALWAYS AS IDENTITY, id int PRIMARY KEY);
CREATE TABLE pg_class (id int PRIMARY KEY);
CREATE TABLE sixty_three_bytes_is_the_longest_name_that_postgresql_will_keep (
    sixty_three_bytes_is_the_longest_name_that_postgresql_will_keep int PRIMARY KEY);
CREATE TABLE no_columns ();
CREATE TABLE holes (gone int, id int PRIMARY KEY, gone_too int, v int);
ALTER TABLE holes DROP gone, DROP gone_too;
DO $$BEGIN
    EXECUTE format('CREATE TABLE wide (id int PRIMARY KEY, %s)',
        (SELECT string_agg(format('c%s int2', n), ', ') FROM generate_series(2, 1600) n));
END$$;
CREATE TABLE wide_keyless (LIKE wide);
ALTER TABLE wide_keyless REPLICA IDENTITY FULL;
ALTER TABLE v REPLICA IDENTITY FULL;
ALTER TABLE no_columns REPLICA IDENTITY FULL;
-- step
INSERT INTO "a.b ""c"" $$ %s"."'; DROP TABLE t; --\" SELECT n, 1, 'x', 2, 3, 4 FROM ids;
INSERT INTO t SELECT n, 1, 2, 3 FROM ids;
INSERT INTO v SELECT 1, 2, 3, 4, 5, n, 6 FROM ids;
INSERT INTO changed (id) TABLE ids;
INSERT INTO public.pg_class TABLE ids;
INSERT INTO sixty_three_bytes_is_the_longest_name_that_postgresql_will_keep TABLE ids;
INSERT INTO no_columns SELECT FROM ids;
INSERT INTO holes SELECT n, n FROM ids;
INSERT INTO wide SELECT filled.* FROM ids, jsonb_populate_record(NULL::wide, jsonb_build_object('id', n)
    || (SELECT jsonb_object_agg('c' || i, i) FROM generate_series(2, 1600) i)) filled WHERE n < 100;
INSERT INTO wide_keyless SELECT * FROM wide WHERE id IN (TABLE ids);
-- step
UPDATE "a.b ""c"" $$ %s"."'; DROP TABLE t; --\" SET "$1" = 5, "A" = 6 WHERE "select" IN (TABLE ids);
UPDATE t SET c1 = 7 WHERE t.t IN (TABLE ids);
UPDATE v SET image = 8 WHERE n IN (TABLE ids);
UPDATE changed SET taken = DEFAULT WHERE id IN (TABLE ids);
UPDATE public.pg_class SET id = id WHERE id IN (TABLE ids);
UPDATE holes SET v = 0 WHERE id IN (TABLE ids);
UPDATE wide SET c1600 = NULL WHERE id IN (TABLE ids);
UPDATE wide_keyless SET c1600 = NULL WHERE id IN (TABLE ids);
-- step
DELETE FROM "a.b ""c"" $$ %s"."'; DROP TABLE t; --\" WHERE "select" IN (TABLE ids) AND "select" > 1;
DELETE FROM v WHERE n IN (TABLE ids);
DELETE FROM no_columns WHERE ctid IN (SELECT ctid FROM no_columns LIMIT (SELECT count(*) / 2 + 1 FROM ids));
DELETE FROM wide WHERE id IN (TABLE ids);
DELETE FROM wide_keyless WHERE id IN (TABLE ids);
-- step
TRUNCATE "a.b ""c"" $$ %s"."'; DROP TABLE t; --\", changed, no_columns;
-- falls back
