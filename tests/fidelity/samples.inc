SET jit = off;
CREATE TEMP TABLE samples (type regtype, texts text[]);

-- The value for row n, as an expression. Every eighth is NULL.
CREATE FUNCTION pg_temp.sample(s samples, n text) RETURNS text LANGUAGE sql AS $$
    SELECT format('CASE (%s) %% 8 %s END', n, string_agg(format('WHEN %s THEN %L::%s', nth,
        s.texts[1 + nth % cardinality(s.texts)], format_type(s.type, -1)), ' '))
    FROM generate_series(0, 6) nth
$$;

-- Each type is a column and an array column of "keyed" and "keyless", and, if it can be, the key of
-- a table of its own.
CREATE PROCEDURE pg_temp.create_tables() LANGUAGE plpgsql AS $$
DECLARE
    s samples;
    name text;
BEGIN
    CREATE TABLE keyed (id int PRIMARY KEY);
    FOR s IN TABLE samples LOOP
        name := format_type(s.type, -1);
        EXECUTE format('ALTER TABLE keyed ADD %I %s', name, name);
        IF pg_temp.has_arrays(s) THEN
            EXECUTE format('ALTER TABLE keyed ADD %I %s[]', 'array of ' || name, name);
        END IF;
        BEGIN
            EXECUTE format('CREATE TABLE %I (k %s, id int, v int, PRIMARY KEY (k, id))',
                           'by ' || name, name);
        EXCEPTION WHEN undefined_object THEN
        END;
    END LOOP;
    CREATE TABLE keyless (LIKE keyed);
    ALTER TABLE keyless REPLICA IDENTITY FULL;
END $$;

CREATE FUNCTION pg_temp.has_arrays(s samples) RETURNS bool LANGUAGE sql AS $$
    SELECT typarray <> 0 AND typcategory <> 'A' FROM pg_type WHERE oid = s.type
$$;

CREATE FUNCTION pg_temp.sample_row(n text) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(pg_temp.sample(s, n) || CASE WHEN pg_temp.has_arrays(s) THEN
        format(', ARRAY[[%s], [%s]]', pg_temp.sample(s, n), pg_temp.sample(s, n || ' + 1'))
        ELSE '' END, ', ' ORDER BY s.ctid)
    FROM samples s
$$;

-- In the command, %1$I is a table with a key of some type and %2$s a value of that type for row n.
CREATE PROCEDURE pg_temp.for_each_key(command text, n text) LANGUAGE plpgsql AS $$
DECLARE
    s samples;
BEGIN
    FOR s IN SELECT * FROM samples
             WHERE to_regclass(quote_ident('by ' || format_type(type, -1))) IS NOT NULL LOOP
        EXECUTE format(command, 'by ' || format_type(s.type, -1),
                       pg_temp.sample(s, '(' || n || ') % 7'));
    END LOOP;
END $$;

CREATE PROCEDURE pg_temp.insert_samples() LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('INSERT INTO keyed SELECT n, %s FROM ids', pg_temp.sample_row('n'));
    INSERT INTO keyless SELECT * FROM keyed WHERE id IN (TABLE ids) AND id < 100;
    CALL pg_temp.for_each_key('INSERT INTO %1$I SELECT %2$s, n FROM ids WHERE n < 100', 'n');
END $$;

CREATE PROCEDURE pg_temp.update_samples() LANGUAGE plpgsql AS $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY '{keyed, keyless}'::text[] LOOP
        EXECUTE format('UPDATE %I SET (%s) = ROW(%s) WHERE id IN (TABLE ids)', name,
            (SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute
             WHERE attrelid = name::regclass AND attnum > 1), pg_temp.sample_row('id + 3'));
    END LOOP;
    CALL pg_temp.for_each_key('UPDATE %1$I SET v = 1 WHERE id IN (TABLE ids)', 'id');
END $$;

CREATE PROCEDURE pg_temp.change_sample_keys() LANGUAGE sql AS $$
    CALL pg_temp.for_each_key('UPDATE %1$I SET k = %2$s WHERE id IN (TABLE ids)', 'id + 1')
$$;

CREATE PROCEDURE pg_temp.delete_samples() LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM keyed WHERE id IN (TABLE ids);
    DELETE FROM keyless WHERE id IN (TABLE ids);
    CALL pg_temp.for_each_key('DELETE FROM %1$I WHERE id IN (TABLE ids)', 'id');
END $$;
