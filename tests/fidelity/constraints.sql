-- source
CREATE TABLE ranks (id int PRIMARY KEY, rank int UNIQUE, name text, active bool, during int4range,
    late int UNIQUE DEFERRABLE INITIALLY DEFERRED, EXCLUDE USING gist (during WITH &&));
CREATE UNIQUE INDEX ON ranks (lower(name)) WHERE active;
CREATE TABLE orders (id int PRIMARY KEY, previous int REFERENCES orders ON UPDATE CASCADE);
CREATE TABLE lines (id int PRIMARY KEY, o int REFERENCES orders ON UPDATE CASCADE ON DELETE CASCADE);

-- What these do on the source arrives as changes, and must not be done again.
CREATE TABLE stamped (id int PRIMARY KEY, touched int);
CREATE TABLE ruled (id int, what text);
ALTER TABLE ruled REPLICA IDENTITY FULL;
CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql
    AS $$BEGIN NEW.touched := NEW.touched + 1; RETURN NEW; END$$;
CREATE TRIGGER stamp BEFORE INSERT OR UPDATE ON stamped FOR EACH ROW EXECUTE FUNCTION stamp();
CREATE RULE note AS ON DELETE TO stamped DO ALSO INSERT INTO ruled VALUES (OLD.id, 'gone');
-- both
CREATE TABLE watched (id int PRIMARY KEY, v int);
-- target
CREATE TABLE seen (nth serial, firing text, operation text, id int, v int);
CREATE FUNCTION see() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN
    INSERT INTO public.seen (firing, operation, id, v)
    VALUES (TG_NAME, TG_OP, coalesce(NEW.id, OLD.id), NEW.v);
    RETURN NULL;
END$$;
CREATE TRIGGER always AFTER INSERT OR UPDATE OF v OR DELETE ON watched
    FOR EACH ROW EXECUTE FUNCTION see();
CREATE CONSTRAINT TRIGGER replica AFTER INSERT OR UPDATE OR DELETE ON watched INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION see();
CREATE TRIGGER origin AFTER INSERT ON watched FOR EACH ROW EXECUTE FUNCTION see();
ALTER TABLE watched ENABLE ALWAYS TRIGGER always, ENABLE REPLICA TRIGGER replica;
-- step
INSERT INTO ranks SELECT id, id, 'n' || id, id > 0, int4range(id, id + 1), id
    FROM ids, LATERAL (VALUES (n), (-n)) AS pair (id);
INSERT INTO orders SELECT n, n FROM ids;
INSERT INTO lines SELECT n, n FROM ids;
INSERT INTO stamped SELECT n, 0 FROM ids;
INSERT INTO watched SELECT n, 0 FROM ids WHERE n < 100;
-- step
UPDATE ranks SET rank = NULL, during = NULL, active = false WHERE abs(id) IN (TABLE ids);
UPDATE ranks SET rank = -id, during = int4range(-id, 1 - id), name = 'N' || -id, active = id < 0,
    late = -id WHERE abs(id) IN (TABLE ids);
UPDATE orders SET id = -id WHERE id IN (TABLE ids);
UPDATE stamped SET touched = touched WHERE id IN (TABLE ids);
UPDATE watched SET v = 1 WHERE id IN (TABLE ids);
UPDATE watched SET v = 2 WHERE id IN (TABLE ids);
-- step
DELETE FROM orders WHERE -id IN (TABLE ids) AND id % 2 = 0;
DELETE FROM stamped WHERE id IN (TABLE ids);
DELETE FROM watched WHERE id IN (TABLE ids);
-- step
TRUNCATE orders CASCADE;
INSERT INTO watched SELECT -n FROM ids;
TRUNCATE watched;
-- falls back
-- check
SELECT count(*) = 48 AND bool_and(story = 'INSERT0 UPDATE1 UPDATE2 DELETE') FROM (
    SELECT string_agg(concat(operation, v), ' ' ORDER BY nth) AS story
    FROM seen WHERE id > 0 GROUP BY firing, id
) AS stories;
