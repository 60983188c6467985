-- source
INSERT INTO samples VALUES
    ('bool', '{t, f}'),
    ('int2', '{-32768, 32767, 0, -1}'),
    ('int4', '{-2147483648, 2147483647, 0, -1}'),
    ('int8', '{-9223372036854775808, 9223372036854775807, 9007199254740993, -1}'),
    ('float4', '{NaN, Infinity, -Infinity, -0, 1e-45, 3.4028235e38, 0.1}'),
    ('float8', '{NaN, Infinity, -Infinity, -0, 5e-324, 1.7976931348623157e308, 0.30000000000000004}'),
    ('numeric', '{NaN, Infinity, -Infinity, 1.0, 1.00, 1e-60, -123456789012345678901234567890.5}'),
    ('money', '{-92233720368547758.08, 92233720368547758.07, 0.01}'),
    ('text', ARRAY['', 'NULL', '\N', E'\\.\n\r\t\b\x01', ' "a", {b} ''c'' ', '日本語😀', '\.']),
    ('varchar', ARRAY['', ' ', 'a ', 'a', '\\']),
    ('bpchar', ARRAY['', ' ', 'a  ', 'a', 'longer than one']),
    ('name', ARRAY['', 'a "b"', repeat('n', 63)]),
    ('"char"', ARRAY['', 'a', '\', ' ', '"']),
    ('bytea', ARRAY['', '\x00', '\x5c4e', '\xff0a0d095c2e']),
    ('bit', ARRAY['', '0', '1', '10101010101']),
    ('varbit', ARRAY['', '0', '00', '10101010101']),
    ('date', '{infinity, -infinity, 4713-01-01 BC, 5874897-12-31, 0001-02-03, 2001-02-03}'),
    ('time', '{00:00, 24:00, 23:59:59.999999}'),
    ('timetz', '{00:00+15:59, 24:00-15:59, 12:00+05:30:15, 13:00+01, 12:00+00}'),
    ('timestamp', '{infinity, -infinity, 4713-01-01 BC, 294276-12-31 23:59:59.999999, 2001-02-03}'),
    ('timestamptz', '{infinity, -infinity, 4713-01-01 BC, 294276-12-31 23:59:59.999999+00,
                      1883-11-18 12:00-04:56:02, 2021-11-07 01:30-05}'),
    ('interval', '{0, 1 mon, 30 days, -1 year +2 days -00:00:00.000001, 178000000 years,
                   -1 day +25:00, -1 day -02:00}'),
    ('uuid', '{00000000-0000-0000-0000-000000000000, ffffffff-ffff-ffff-ffff-ffffffffffff}'),
    ('json', ARRAY['null', E' {"a":1,\n "a" : 2} ', '1e400', '"\u0000"', '[1.10]']),
    ('jsonb', ARRAY['null', '{"a": "\\\n\"", "": []}', '1.10', '1.1', '"é"']),
    ('jsonpath', ARRAY['$', 'strict $.a[*] ? (@ like_regex "^\\d" flag "i")']),
    ('xml', ARRAY['', 'text <b/> and more', '<?xml version="1.1"?><a b="&amp;"/>',
                  '<!DOCTYPE a><a/>']),
    ('inet', '{0.0.0.0/0, 10.1.2.3/8, 10.1.2.3, ::ffff:1.2.3.4, ::}'),
    ('cidr', '{0.0.0.0/0, 10.0.0.0/8, 10.1.2.3/32, 2001:db8::/32}'),
    ('macaddr', '{00:00:00:00:00:00, ff:ff:ff:ff:ff:ff}'),
    ('macaddr8', '{00:00:00:00:00:00:00:00, ff:ff:ff:ff:ff:ff:ff:ff}'),
    ('point', ARRAY['(0,-0)', '(NaN,Infinity)', '(0.30000000000000004,1e-300)']),
    ('line', ARRAY['{1,-1,0}', '{0,0.1,1e300}']),
    ('lseg', ARRAY['[(0,0),(0,0)]', '[(1,2),(-0.1,1e300)]']),
    ('box', ARRAY['(1,4),(0,0)', '(2,2),(0,0)', '(0,0),(0,0)']),
    ('path', ARRAY['[(0,0),(1,1)]', '((0,0),(1,1))', '((0,0))']),
    ('polygon', ARRAY['((0,0))', '((0,0),(1,1),(0.1,2))']),
    ('circle', ARRAY['<(0,0),0>', '<(1,1),1>', '<(2,2),1>']),
    ('tsvector', ARRAY['', $$'a b':1A,2 'it''s' '\\'$$]),
    ('tsquery', ARRAY['a', $$!'a b':*A <2> (c | 'it''s')$$]),
    ('int4range', ARRAY['empty', '(,)', '[-2147483648,2147483647)']),
    ('int8range', ARRAY['empty', '(,0]', '[1,9223372036854775807)']),
    ('numrange', ARRAY['empty', '[1.0,1.00]', '(-Infinity,NaN)']),
    ('daterange', ARRAY['empty', '[-infinity,infinity]', '[2001-02-03,)']),
    ('tsrange', ARRAY['empty', '(,infinity)', '["0001-02-03 BC","2001-02-03 04:05:06.7"]']),
    ('tstzrange', ARRAY['empty', '(,)', '["2001-02-03 04:05+09",infinity)']),
    ('int4multirange', ARRAY['{}', '{(,1),[3,)}']),
    ('int8multirange', ARRAY['{}', '{[1,2),[3,4)}']),
    ('nummultirange', ARRAY['{}', '{[1.0,1.10],(2,)}']),
    ('datemultirange', ARRAY['{}', '{[2001-02-03,infinity]}']),
    ('tsmultirange', ARRAY['{}', '{(,"2001-02-03 04:05")}']),
    ('tstzmultirange', ARRAY['{}', '{(,"2001-02-03 04:05+09")}']),
    ('int4[]', ARRAY['{}', '{NULL}', '[-2:-1]={1,2}', '{{{1},{2}}}', '{1,2}']),
    ('text[]', ARRAY['{}', '{NULL,"NULL",""}', '{"{a,b}","\\","\""}']),
    ('int2vector', ARRAY['', '1 -2']),
    ('oidvector', ARRAY['', '1 4294967295']),
    ('oid', '{0, 4294967295}'),
    ('xid', '{0, 4294967295}'),
    ('xid8', '{0, 18446744073709551615}'),
    ('cid', '{0, 4294967295}'),
    ('tid', ARRAY['(0,0)', '(4294967295,65535)']),
    ('pg_lsn', '{0/0, FFFFFFFF/FFFFFFFF}'),
    ('pg_snapshot', ARRAY['1:1:', '10:20:10,14']),
    ('txid_snapshot', ARRAY['1:1:', '10:20:10,14']),
    ('refcursor', ARRAY['', 'a "b"']),
    ('aclitem', ARRAY['=r/postgres', 'postgres=a*w/postgres']),
    ('regclass', '{-, pg_class, information_schema.tables, 4000000000}'),
    ('regcollation', ARRAY['-', '"C"']),
    ('regconfig', '{-, english}'),
    ('regdictionary', '{-, simple}'),
    ('regnamespace', '{-, public}'),
    ('regoper', ARRAY['0', '||/']),
    ('regoperator', ARRAY['0', '+(int4,int4)']),
    ('regproc', '{-, now}'),
    ('regprocedure', ARRAY['-', 'sum(int4)']),
    ('regrole', '{-, postgres}'),
    ('regtype', ARRAY['-', 'int4[]', 'timestamptz']);

-- The types that are left out accept no input, so no application can store them.
DO $$
DECLARE
    forgotten text := string_agg(typname, ' ') FROM pg_type
        WHERE typnamespace = 'pg_catalog'::regnamespace AND typtype IN ('b', 'r', 'm')
        AND typname !~ '^_|^gtsvector$|^pg_(node_tree|ndistinct|dependencies|mcv_list|brin_.*)$'
        AND oid NOT IN (SELECT type FROM samples);
BEGIN
    ASSERT forgotten IS NULL, 'no samples of ' || forgotten;
END $$;
CALL pg_temp.create_tables();

DO $$
DECLARE
    setting text;
BEGIN
    FOREACH setting IN ARRAY ARRAY['DateStyle = SQL, DMY', 'IntervalStyle = sql_standard',
        'TimeZone = ''Asia/Kolkata''', 'extra_float_digits = -5', 'bytea_output = escape',
        'client_encoding = LATIN1', 'search_path = information_schema', 'array_nulls = off',
        'quote_all_identifiers = on', 'standard_conforming_strings = off'] LOOP
        EXECUTE format('ALTER DATABASE %I SET %s', current_database(), setting);
    END LOOP;
END $$;
-- target
DO $$
DECLARE
    setting text;
BEGIN
    FOREACH setting IN ARRAY ARRAY['DateStyle = German, MDY', 'IntervalStyle = iso_8601',
        'TimeZone = ''America/St_Johns''', 'extra_float_digits = 0', 'xmloption = document',
        'client_encoding = SJIS', 'search_path = ''''', 'array_nulls = off',
        'transform_null_equals = on', 'standard_conforming_strings = off',
        'default_transaction_isolation = serializable'] LOOP
        EXECUTE format('ALTER DATABASE %I SET %s', current_database(), setting);
    END LOOP;
END $$;
-- step
CALL pg_temp.insert_samples();
-- step
CALL pg_temp.update_samples();
-- step
CALL pg_temp.change_sample_keys();
-- step
CALL pg_temp.delete_samples();
