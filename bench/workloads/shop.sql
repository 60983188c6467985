-- A shop: uuid, text and composite keys, jsonb, and secondary indexes.
CREATE FUNCTION email_of(customer integer) RETURNS text
    RETURN left(md5(customer::text), 8) || customer::text || '@example.com';
CREATE FUNCTION order_id(number integer) RETURNS uuid RETURN md5(number::text)::uuid;

CREATE TABLE customers (email text PRIMARY KEY, name text, spent numeric(12, 2), profile jsonb);
CREATE TABLE orders (
    id uuid PRIMARY KEY, customer text, state text, placed_at timestamptz, details jsonb);
CREATE TABLE order_lines (
    order_id uuid, line smallint, product text, quantity integer, price numeric(10, 2),
    PRIMARY KEY (order_id, line));

INSERT INTO customers
    SELECT email_of(i), 'Customer ' || i, 0, jsonb_build_object('tier', i % 4, 'tags', ARRAY['new'])
    FROM generate_series(1, :size) i;
CREATE INDEX ON customers (name);
CREATE INDEX ON orders (customer);
CREATE INDEX ON orders (state, placed_at);
CREATE INDEX ON order_lines (product);

-- Each transaction places an order of two lines, charges the customer and ships an earlier order.
CREATE PROCEDURE backlog(size integer, changes integer) LANGUAGE plpgsql AS $$
DECLARE
    buyer text;
    earlier uuid;
BEGIN
    FOR i IN 1..changes / 5 LOOP
        buyer := email_of(pick(size));
        earlier := order_id(pick(i));
        INSERT INTO orders VALUES (order_id(i), buyer, 'placed', now(),
            jsonb_build_object('channel', 'web', 'address', jsonb_build_object('zip', pick(99999))));
        INSERT INTO order_lines VALUES
            (order_id(i), 1, 'SKU-' || pick(5000), pick(5), pick(10000) / 100.0),
            (order_id(i), 2, 'SKU-' || pick(5000), pick(5), pick(10000) / 100.0);
        UPDATE customers
            SET spent = spent + pick(10000) / 100.0, profile = profile || jsonb_build_object('last', i)
            WHERE email = buyer;
        UPDATE orders SET state = 'shipped', details = details || jsonb_build_object('parcel', i)
            WHERE id = earlier;
        COMMIT;
    END LOOP;
END $$;
