-- The target's side of mapped.def: renamed columns, a constant, and two filters.
CREATE SCHEMA report;
CREATE TABLE report.old_items (
    item integer PRIMARY KEY, revision integer, remark text, imported_at timestamptz);
CREATE TABLE report.new_items (LIKE report.old_items INCLUDING ALL);
INSERT INTO report.old_items SELECT * FROM items WHERE id <= 50000;
INSERT INTO report.new_items SELECT * FROM items WHERE id > 50000;

CREATE SCHEMA rebuilt;
CREATE VIEW rebuilt.items AS
    SELECT item, revision, remark FROM report.old_items
    UNION ALL SELECT item, revision, remark FROM report.new_items;
