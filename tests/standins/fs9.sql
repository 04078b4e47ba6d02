-- db9's file system, as far as Sandbank and Shoal call it.
CREATE SCHEMA extensions;
CREATE TABLE extensions.nodes (path text PRIMARY KEY, content bytea, mtime timestamptz NOT NULL DEFAULT now());
INSERT INTO extensions.nodes VALUES ('/', NULL);

CREATE FUNCTION extensions.parent(path text) RETURNS text LANGUAGE sql
    RETURN coalesce(nullif(regexp_replace(path, '/[^/]*$', ''), ''), '/');

CREATE FUNCTION extensions.node(wanted text, kind text DEFAULT NULL) RETURNS extensions.nodes LANGUAGE plpgsql AS $$
DECLARE node extensions.nodes := (SELECT nodes FROM extensions.nodes WHERE path = wanted);
BEGIN
    IF node.path IS NULL THEN RAISE 'fs9: NotFound: %', wanted; END IF;
    IF (kind = 'dir') <> (node.content IS NULL) THEN RAISE 'fs9: not a %: %', kind, wanted; END IF;
    RETURN node;
END $$;

CREATE FUNCTION fs9_exists(wanted text) RETURNS boolean LANGUAGE sql
    RETURN EXISTS (SELECT FROM extensions.nodes WHERE path = wanted);
CREATE FUNCTION fs9_size(path text) RETURNS bigint LANGUAGE sql
    RETURN coalesce(length((extensions.node(path)).content), 0);
CREATE FUNCTION fs9_mtime(path text) RETURNS text LANGUAGE sql
    RETURN to_char((extensions.node(path)).mtime AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"');
CREATE FUNCTION fs9_read_bytea(path text) RETURNS bytea LANGUAGE sql RETURN (extensions.node(path, 'file')).content;
CREATE FUNCTION fs9_read(path text) RETURNS text LANGUAGE sql RETURN convert_from(fs9_read_bytea(path), 'UTF8');
CREATE FUNCTION fs9_read_at_bytea(path text, start int, size int) RETURNS bytea LANGUAGE sql
    RETURN substr(fs9_read_bytea(path), start + 1, size);

CREATE FUNCTION fs9_mkdir(wanted text, makes_parents boolean DEFAULT false) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF makes_parents AND wanted <> '/' THEN PERFORM fs9_mkdir(extensions.parent(wanted), true); END IF;
    PERFORM extensions.node(extensions.parent(wanted), 'dir');
    INSERT INTO extensions.nodes VALUES (wanted, NULL) ON CONFLICT DO NOTHING;
    PERFORM extensions.node(wanted, 'dir');
    RETURN true;
END $$;

CREATE FUNCTION fs9_write(wanted text, data bytea) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    PERFORM extensions.node(extensions.parent(wanted), 'dir');
    IF fs9_exists(wanted) THEN PERFORM extensions.node(wanted, 'file'); END IF;
    INSERT INTO extensions.nodes VALUES (wanted, data) ON CONFLICT (path) DO UPDATE SET content = data, mtime = now();
    RETURN length(data);
END $$;
CREATE FUNCTION fs9_append(path text, data bytea) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    PERFORM fs9_write(path, CASE WHEN fs9_exists(path) THEN fs9_read_bytea(path) || data ELSE data END);
    RETURN length(data);
END $$;
CREATE FUNCTION fs9_write(path text, data text) RETURNS bigint LANGUAGE sql
    RETURN fs9_write(path, convert_to(data, 'UTF8'));
CREATE FUNCTION fs9_append(path text, data text) RETURNS bigint LANGUAGE sql
    RETURN fs9_append(path, convert_to(data, 'UTF8'));

CREATE FUNCTION fs9_remove(wanted text, is_recursive boolean DEFAULT false) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE removed bigint;
BEGIN
    PERFORM extensions.node(wanted);
    DELETE FROM extensions.nodes WHERE path = wanted OR starts_with(path, wanted || '/');
    GET DIAGNOSTICS removed = ROW_COUNT;
    IF removed > 1 AND NOT is_recursive THEN RAISE 'fs9: directory not empty: %', wanted; END IF;
    RETURN removed;
END $$;

-- "DIR/" lists a directory. "DIR/**/*" has a row for each line below it, and so none for an empty file.
CREATE FUNCTION extensions.fs9(pattern text)
    RETURNS TABLE (path text, type text, size bigint, mode bigint, mtime text, _path text) LANGUAGE plpgsql AS $$
DECLARE directory text := extensions.parent(pattern);
BEGIN
    IF pattern LIKE '%/**/*' THEN
        RETURN QUERY SELECT NULL, NULL, NULL::bigint, NULL::bigint, NULL, nodes.path FROM extensions.nodes
            WHERE starts_with(nodes.path, left(pattern, -4)) AND length(content) > 0;
    ELSIF pattern LIKE '%/' THEN
        PERFORM extensions.node(directory, 'dir');
        RETURN QUERY SELECT nodes.path, CASE WHEN content IS NULL THEN 'dir' ELSE 'file' END, fs9_size(nodes.path),
                CASE WHEN content IS NULL THEN 493 ELSE 420 END::bigint, fs9_mtime(nodes.path), NULL
            FROM extensions.nodes WHERE nodes.path <> '/' AND extensions.parent(nodes.path) = directory ORDER BY 1;
    ELSE
        RAISE 'the stand-in does not read files as tables: %', pattern;
    END IF;
END $$;

GRANT ALL ON SCHEMA extensions TO PUBLIC;
GRANT ALL ON extensions.nodes TO PUBLIC;
