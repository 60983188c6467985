CREATE TABLE parts (id bigint PRIMARY KEY, made_on date, note text);
CREATE VIEW result AS SELECT * FROM parts;
-- expect
128|2023-11-15|c	d
