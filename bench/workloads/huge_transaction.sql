-- One transaction: half inserts, half updates.
\ir items_table.sql

CREATE PROCEDURE backlog(size integer, changes integer) LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO items SELECT size + i, 0, md5(i::text) FROM generate_series(1, changes / 2) i;
    UPDATE items SET version = version + 1 WHERE id <= changes / 2;
END $$;
