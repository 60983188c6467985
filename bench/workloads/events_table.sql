CREATE TABLE events (id bigint PRIMARY KEY, kind integer, happened_at timestamptz, note text);
