-- Rows of 300 columns: each transaction adds one, and changes two columns of another.
SELECT format('CREATE TABLE wide (id integer PRIMARY KEY, %s)',
              string_agg(format('n%s integer DEFAULT %s, ', i, i * 1000) ||
                         format('t%s text DEFAULT %L, ', i, 'value ' || i) ||
                         format('d%s date DEFAULT %L', i, date '2020-01-01' + i), ', '))
    FROM generate_series(1, 100) i \gexec
INSERT INTO wide (id) SELECT generate_series(1, :size);

CREATE PROCEDURE backlog(size integer, changes integer) LANGUAGE plpgsql AS $$
DECLARE
    chosen integer;
BEGIN
    FOR i IN 1..changes / 2 LOOP
        chosen := pick(size);
        INSERT INTO wide (id) VALUES (size + i);
        UPDATE wide SET n50 = n50 + 1, t99 = 'value ' || i WHERE id = chosen;
        COMMIT;
    END LOOP;
END $$;
