CREATE TABLE ledger (name text, amount numeric, day date, at timestamptz, raw bytea);
CREATE VIEW result AS SELECT * FROM ledger ORDER BY name;
-- expect
a|12.50|2022-01-08|2024-02-29 10:00:00+00|\xdeadbeef
b|0.12345678901234567890123|2022-01-08|2024-02-29 10:00:00+00|\xdeadbeef
NULL|1234|2022-01-08|2024-02-29 10:00:00+00|\x69b71d
