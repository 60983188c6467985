CREATE TABLE customers (id int, name varchar(9), price numeric(30, 2), born date,
    seen timestamp(3), stamp timestamptz, lap interval, photo bytea, flags bit(10), active boolean,
    doc json, made int, size text, added text DEFAULT 'here');
CREATE VIEW result AS SELECT * FROM customers ORDER BY id;
-- expect
1|Zoë "Z" 😀|-1234567890123456789012345.67|1969-12-31|2018-06-20 15:13:16.945|2018-06-20 13:37:03+00|-838:59:59|\x00ff|1000000001|t|{"a": [1.10]}|2024|S|here
3||0.05|NULL|2018-06-20 15:13:16.945|2018-06-20 13:37:03+00|00:00:01.5|\x|0000000000|f|{"a": [1.10]}|2024|S|here
