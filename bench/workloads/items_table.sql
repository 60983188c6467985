CREATE TABLE items (id integer NOT NULL, version integer NOT NULL, note text);
INSERT INTO items SELECT i, 0, md5(i::text) FROM generate_series(1, :size) i;
ALTER TABLE items ADD PRIMARY KEY (id);
