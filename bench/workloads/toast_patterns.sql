-- Six out-of-line columns, of which each update rewrites a random few: 64 patterns of absent values.
CREATE TABLE pages (
    id integer PRIMARY KEY, version integer, a text, b text, c text, d text, e text, f text);
INSERT INTO pages SELECT i, 0, body, body, body, body, body, body
    FROM generate_series(1, :size) i, noise(i, 2500) body;

CREATE PROCEDURE backlog(size integer, changes integer) LANGUAGE plpgsql AS $$
DECLARE
    body text := noise(0, 2500);
    chosen integer;
BEGIN
    FOR i IN 1..changes LOOP
        chosen := pick(size);
        UPDATE pages SET version = version + 1,
            a = CASE WHEN random() < 0.15 THEN i || body ELSE a END,
            b = CASE WHEN random() < 0.15 THEN i || body ELSE b END,
            c = CASE WHEN random() < 0.15 THEN i || body ELSE c END,
            d = CASE WHEN random() < 0.15 THEN i || body ELSE d END,
            e = CASE WHEN random() < 0.15 THEN i || body ELSE e END,
            f = CASE WHEN random() < 0.15 THEN i || body ELSE f END
            WHERE id = chosen;
        COMMIT;
    END LOOP;
END $$;
