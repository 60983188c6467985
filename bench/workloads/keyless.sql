-- Updates and deletes of single rows in a large table without any index.
CREATE TABLE readings (sensor integer, value integer, note text);
ALTER TABLE readings REPLICA IDENTITY FULL;
INSERT INTO readings SELECT i, 0, md5(i::text) FROM generate_series(1, :size) i;

CREATE PROCEDURE backlog(size integer, changes integer) LANGUAGE plpgsql AS $$
DECLARE
    address tid;
BEGIN
    FOREACH address IN ARRAY ARRAY(SELECT ctid FROM readings ORDER BY random() LIMIT changes) LOOP
        IF random() < 0.5 THEN
            UPDATE readings SET value = value + 1 WHERE ctid = address;
        ELSE
            DELETE FROM readings WHERE ctid = address;
        END IF;
        COMMIT;
    END LOOP;
END $$;
