-- One large table with a key in the order of its rows, and two indexes in no order.
CREATE TABLE orders (
    id bigint NOT NULL, customer integer, placed_at timestamptz, total numeric(9, 2), code text);

INSERT INTO orders SELECT i, abs(hashint4(i) % 100000), '2027-01-01'::timestamptz + i * interval '1s',
    i % 100000 / 100.0, md5(i::text)
    FROM generate_series(1, :size) i;

ALTER TABLE orders ADD PRIMARY KEY (id);
CREATE INDEX ON orders (customer);
CREATE INDEX ON orders (code);
