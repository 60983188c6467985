-- New rows that hold half a megabyte of text and as much of bytes.
CREATE TABLE documents (id integer PRIMARY KEY, body text, scan bytea);

CREATE PROCEDURE backlog(size integer, changes integer) LANGUAGE plpgsql AS $$
DECLARE
    body text := noise(1, 512 * 1024);
    scan bytea := decode(noise(2, 1024 * 1024), 'hex');
BEGIN
    FOR i IN 1..changes LOOP
        INSERT INTO documents VALUES (i, i || body, int4send(i) || scan);
        COMMIT;
    END LOOP;
END $$;
