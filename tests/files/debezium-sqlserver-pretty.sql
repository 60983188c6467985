CREATE TABLE orderlines ("LineId" int PRIMARY KEY, at timestamp, slot time, paid boolean,
    cost numeric(19, 4));
CREATE VIEW result AS SELECT * FROM orderlines;
-- expect
2|2018-06-20 15:13:16.945104|23:59:59.999999|t|12.5000
