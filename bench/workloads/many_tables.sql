-- A thousand small tables; each transaction adds a row to one and updates a row of another.
SELECT format('CREATE TABLE t%s (id integer PRIMARY KEY, version integer, note varchar(40)); '
              'INSERT INTO t%1$s SELECT i, 0, md5(i::text) FROM generate_series(1, %s) i',
              number, :size / 1000 + 1)
    FROM generate_series(1, 1000) number \gexec

CREATE PROCEDURE backlog(size integer, changes integer) LANGUAGE plpgsql AS $$
BEGIN
    FOR i IN 1..changes / 2 LOOP
        EXECUTE format('INSERT INTO t%s VALUES ($1, 0, $2)', pick(1000)) USING -i, md5(i::text);
        EXECUTE format('UPDATE t%s SET version = version + 1 WHERE id = $1', pick(1000))
            USING pick(size / 1000 + 1);
        COMMIT;
    END LOOP;
END $$;
