CREATE TABLE items (id int PRIMARY KEY, name text, photo bytea, price numeric(6, 2));
CREATE VIEW result AS SELECT * FROM items;
-- expect
3|é|\x00ff|2.50
