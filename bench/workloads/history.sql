-- The target's side of history.def.
CREATE SCHEMA audit;
CREATE TABLE audit.items (id integer, version integer, note text, kind text, changed_at timestamptz);

-- A row's version is the number of its updates, so one that is lost or repeated shows.
CREATE SCHEMA rebuilt;
CREATE VIEW rebuilt.items AS
    SELECT id, count(*)::integer - 1 AS version, (array_agg(note ORDER BY version DESC))[1] AS note
    FROM (SELECT id, version, note FROM audit.items UNION ALL TABLE public.items) versions
    GROUP BY id;
