CREATE SCHEMA sales;
CREATE TABLE sales.orders (id bigint PRIMARY KEY, body text NOT NULL, blob bytea, amount numeric,
    at timestamp, tags text[], days date[], ratio float8, span interval, spot point, ids uuid[]);
CREATE VIEW result AS SELECT * FROM sales.orders;
-- expect
9007199254740993|long|\x6162|1200|infinity|{"a\"\\",NULL,"NULL"}|{1970-01-01,"0001-12-31 BC"}|1e-07|1 year 2 mons 3 days 04:05:06.78|(1.5,-2)|{}
