-- Plain updates, and in every hundredth transaction two rows that trade a unique value.
CREATE TABLE seats (id integer PRIMARY KEY, seat integer UNIQUE, version integer);
INSERT INTO seats SELECT i, i, 0 FROM generate_series(1, :size) i;

CREATE PROCEDURE backlog(size integer, changes integer) LANGUAGE plpgsql AS $$
DECLARE
    one integer;
    other integer;
    seat_of_one integer;
    seat_of_other integer;
BEGIN
    FOR i IN 1..changes * 100 / 102 LOOP
        one := pick(size);
        IF i % 100 = 0 THEN
            other := one % size + 1;
            SELECT seat INTO seat_of_one FROM seats WHERE id = one;
            SELECT seat INTO seat_of_other FROM seats WHERE id = other;
            UPDATE seats SET seat = 0 WHERE id = one;
            UPDATE seats SET seat = seat_of_one WHERE id = other;
            UPDATE seats SET seat = seat_of_other WHERE id = one;
        ELSE
            UPDATE seats SET version = version + 1 WHERE id = one;
        END IF;
        COMMIT;
    END LOOP;
END $$;
