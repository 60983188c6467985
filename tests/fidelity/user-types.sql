-- source
CREATE SCHEMA "odd schema";
CREATE EXTENSION citext SCHEMA "odd schema";
CREATE EXTENSION hstore;
CREATE EXTENSION ltree;
CREATE TYPE mood AS ENUM ('', 'NULL', 'a,"b"', 'é');
CREATE TYPE pair AS (n numeric, s text);
CREATE TYPE nest AS (p pair, ps pair[], m mood);
CREATE TYPE floatrange AS RANGE (subtype = float8);
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE DOMAIN small_positive AS positive CHECK (VALUE < 100);
CREATE DOMAIN code AS varchar(3) COLLATE "POSIX";
CREATE DOMAIN price AS numeric(6, 2);
CREATE DOMAIN numbers AS positive[];
CREATE DOMAIN some_mood AS mood;
CREATE DOMAIN some_pair AS pair;
CREATE DOMAIN span AS int4range;
CREATE DOMAIN address AS "odd schema".citext;
CREATE DOMAIN relation AS regclass;
CREATE TYPE grade AS ENUM ('a', 'A');
CREATE FUNCTION to_grade(text) RETURNS grade LANGUAGE sql AS $$SELECT 'a'::public.grade$$;
CREATE CAST (text AS grade) WITH FUNCTION to_grade;

INSERT INTO samples VALUES
    ('"odd schema".citext', ARRAY['abc', 'ABC', '', 'É']),
    ('hstore', ARRAY['', 'a=>NULL, "NULL"=>"NULL"', '"\""=>"\\"']),
    ('ltree', ARRAY['', 'a.b.c', 'A']),
    ('mood', ARRAY['', 'NULL', 'a,"b"', 'é']),
    ('pair', ARRAY['(,)', '(1.0,"")', '(1.00,"")', '(NaN,"a,""b"")\\")']),
    ('nest', ARRAY['(,,)', '("(,)","{""(1,a)"",NULL}","")']),
    ('floatrange', ARRAY['empty', '[-0,0.30000000000000004)']),
    ('floatmultirange', ARRAY['{}', '{(,1),(2,3]}']),
    ('positive', '{1, 2147483647}'),
    ('positive[]', ARRAY['{}', '{1,NULL}']),
    ('small_positive', '{1, 99}'),
    ('code', ARRAY['', 'a  ', '日本語']),
    ('price', '{0, -9999.99, NaN}'),
    ('numbers', ARRAY['{}', '{{1},{2}}']),
    ('some_mood', ARRAY['', 'é']),
    ('some_pair', ARRAY['(,)', '(1,a)']),
    ('span', ARRAY['empty', '[1,2)']),
    ('address', '{a@b, A@B}'),
    ('relation', '{-, pg_class}'),
    ('grade', '{a, A}');
CALL pg_temp.create_tables();
-- step
CALL pg_temp.insert_samples();
-- step
CALL pg_temp.update_samples();
-- step
CALL pg_temp.change_sample_keys();
-- step
CALL pg_temp.delete_samples();
