--
-- PostgreSQL database dump
--


-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: actum_journal; Type: SCHEMA; Schema: -; Owner: -
--

CREATE SCHEMA actum_journal;


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: barrier; Type: TABLE; Schema: actum_journal; Owner: -
--

CREATE TABLE actum_journal.barrier (
    passed bigint
);


--
-- Name: changes; Type: TABLE; Schema: actum_journal; Owner: -
--

CREATE TABLE actum_journal.changes (
    made bigint
);


--
-- Name: credentials; Type: TABLE; Schema: actum_journal; Owner: -
--

CREATE TABLE actum_journal.credentials (
    id text NOT NULL,
    hash text NOT NULL,
    role text NOT NULL,
    names text NOT NULL,
    link text,
    parent text,
    log_size bigint,
    active integer NOT NULL,
    created_at text NOT NULL,
    revoked_at text,
    scope text,
    expires_at text,
    replaced_at text,
    created_by text,
    revoked_by text,
    asked_by text
);


--
-- Name: head; Type: TABLE; Schema: actum_journal; Owner: -
--

CREATE TABLE actum_journal.head (
    single boolean DEFAULT true NOT NULL,
    first_key text NOT NULL,
    size bigint NOT NULL,
    chain_hash bytea NOT NULL,
    segment bigint NOT NULL,
    changes bigint DEFAULT (EXTRACT(epoch FROM now()) * (1000000)::numeric) NOT NULL,
    backup text,
    lease text,
    leader text,
    lease_ends timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL,
    CONSTRAINT head_single_check CHECK (single)
);


--
-- Name: hosts; Type: TABLE; Schema: actum_journal; Owner: -
--

CREATE TABLE actum_journal.hosts (
    host text NOT NULL,
    size bigint NOT NULL,
    problem text,
    seen timestamp with time zone
);


--
-- Name: names; Type: TABLE; Schema: actum_journal; Owner: -
--

CREATE TABLE actum_journal.names (
    pseudonym text NOT NULL,
    name text,
    salt bytea,
    change bigint
);


--
-- Name: pieces; Type: TABLE; Schema: actum_journal; Owner: -
--

CREATE TABLE actum_journal.pieces (
    segment bigint NOT NULL,
    start bigint NOT NULL,
    bytes bytea NOT NULL
);
ALTER TABLE ONLY actum_journal.pieces ALTER COLUMN bytes SET STORAGE EXTERNAL;


--
-- Name: segments; Type: TABLE; Schema: actum_journal; Owner: -
--

CREATE TABLE actum_journal.segments (
    first bigint NOT NULL,
    salt bigint NOT NULL,
    change bigint DEFAULT 0 NOT NULL,
    trimmed boolean DEFAULT false NOT NULL
);


--
-- Name: versions; Type: TABLE; Schema: actum_journal; Owner: -
--

CREATE TABLE actum_journal.versions (
    part text NOT NULL,
    version integer NOT NULL
);


--
-- Data for Name: barrier; Type: TABLE DATA; Schema: actum_journal; Owner: -
--

INSERT INTO actum_journal.barrier (passed) VALUES (3);


--
-- Data for Name: changes; Type: TABLE DATA; Schema: actum_journal; Owner: -
--

INSERT INTO actum_journal.changes (made) VALUES (5);


--
-- Data for Name: credentials; Type: TABLE DATA; Schema: actum_journal; Owner: -
--

INSERT INTO actum_journal.credentials (id, hash, role, names, link, parent, log_size, active, created_at, revoked_at, scope, expires_at, replaced_at, created_by, revoked_by, asked_by) VALUES ('18a37ce0d5e94302', '18a37ce0d5e94302e18cbd8d35d7a4b7a1b8b2f066162ae3263f2c1768c852bc', 'admin', '[]', NULL, NULL, NULL, 1, '2026-12-31T21:04:01.992702Z', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO actum_journal.credentials (id, hash, role, names, link, parent, log_size, active, created_at, revoked_at, scope, expires_at, replaced_at, created_by, revoked_by, asked_by) VALUES ('b6b85a7927649559', 'b6b85a79276495593bec8f959d83352650d58bfd036f76286c84a1e1ebbba84c', 'agent', '["agent:a"]', 'g', '18a37ce0d5e94302', 3, 1, '2026-12-31T21:04:05.048842Z', NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO actum_journal.credentials (id, hash, role, names, link, parent, log_size, active, created_at, revoked_at, scope, expires_at, replaced_at, created_by, revoked_by, asked_by) VALUES ('cfedf66a5c17fb77', 'cfedf66a5c17fb77686c027739fef4c34c1d5bbb7bf5928659d1bea001126cfc', 'agent', '["agent:b"]', 'grant_01MB6YNK29N1HV84GGEQPQYQGE', '18a37ce0d5e94302', 7, 1, '2026-12-31T21:04:06.768352Z', NULL, NULL, NULL, NULL, NULL, NULL, NULL);


--
-- Data for Name: head; Type: TABLE DATA; Schema: actum_journal; Owner: -
--

INSERT INTO actum_journal.head (single, first_key, size, chain_hash, segment, changes, backup, lease, leader, lease_ends) VALUES (true, 'example.com/journal+50b8b8dc+AehkAkBg6n0TRLZ/1rzvKdfNcEcn25e/OQ+E01JIM1nY', 11, '\x0b1ab6189c174810526d52fd418e2245c962f7d2383259979d0200e6eff5dd25', 5, 1798751044572676, '/mnt/backup', '3014bb1ed8c5cad23e8f0a1fabcc1963', 'host.example.com:/var/lib/actum/log', '-infinity');


--
-- Data for Name: hosts; Type: TABLE DATA; Schema: actum_journal; Owner: -
--

INSERT INTO actum_journal.hosts (host, size, problem, seen) VALUES ('host.example.com:/var/lib/actum/log', 10, NULL, '2026-12-31 21:04:06.846629+00');


--
-- Data for Name: names; Type: TABLE DATA; Schema: actum_journal; Owner: -
--

INSERT INTO actum_journal.names (pseudonym, name, salt, change) VALUES ('pseudonym:d4f4d671687c144c97694ee0ecc224bc9d23d488', 'user:a@example.com', '\xc4b550cdf4a5b51cbfcb812b66d9b9d63ab8ef310a7520f4c64928ee7e7b5138', 1798751044572674);
INSERT INTO actum_journal.names (pseudonym, name, salt, change) VALUES ('pseudonym:d89dc20d9398f1011bb00d696c81bd2e9c07232d', NULL, NULL, 1798751044572676);


--
-- Data for Name: pieces; Type: TABLE DATA; Schema: actum_journal; Owner: -
--

INSERT INTO actum_journal.pieces (segment, start, bytes) VALUES (5, 0, '\x414354554d53454700025e5ee730c1f0ce6019fe41f8268e0d6d699941ca0b8331abd16c5ad8c87df094eb8760230000000000000005000663f45d1561a00000000000000002b7879f11419dab6e3d5bb5ba434907c8e3e039b74112ff26c2fc27055fbad4f4b14bf2751230f53dc485f07a4a66f5538c29909c6f70fecf0eeecf0f5e74e461fb99a8105f25afbda20cd6b31725584ca9f790bd682b76ad859d0aee2217e0825e970fa1');
INSERT INTO actum_journal.pieces (segment, start, bytes) VALUES (5, 170, '\xff465231000000ce0000000000000005000000000000000500010001000663f45d2d92790000000000000002b7879f11419dab6e3d5bb5ba434907c8e3e039b74112ff26c2fc27055fbad4f4b7f11f350080010000000001086167656e743a613370736575646f6e796d3a6434663464363731363837633134346339373639346565306563633232346263396432336434383801026701047061790f7061796d656e74733a777269746509706f6c6963795f31000000000000000a00f9a4b6e9c5fe980300d991aa94c18524312ef946c075d2f68ff9f78a55155e8c087f90016b4b8d51cb68fec992a9587a2a25b8f8307c9b01dd6f056b657074000000000002020007616d6f756e7403096c6966652f302f670100000100023430363050b8b8dcdc5b4c604158867c98ca2fe4b15e6964d31b54efcd053281094df70ac0a8136951da83a628aec356c9064618d96b0d93134d2f9e25380989a5ff1a56827d1206df98fe95');
INSERT INTO actum_journal.pieces (segment, start, bytes) VALUES (5, 528, '\xff465231000000200000000000000006000000000000000600010001000663f45d2dd5e400000000000000022c7e66d4e83fb4ce2177f1d7b83c99b95eb9a385c74325dca901dc73f78b26aff198d5d20081010000000200050060056b6570747e2490fda48b24523b8b1bc77ccd8d0450b8b8dcaa3d9f467a605da3abc9283ef4cdb213442ee38ac8cd1eb6ebef9f5a40f58ac5508a4c5a58ab8c0488bfc2a88e7108baf1da65a2015714f63066c0186b9dc10bf50f49d0');
INSERT INTO actum_journal.pieces (segment, start, bytes) VALUES (5, 712, '\xff465231000001070000000000000007000000000000000700010001000663f45d2ea0f400000000000000021ba0723b790a3f94d9df5ae35299bc6a33a870b8a8c59a9f67d38a2dc2d06bdb9350375e004000000000ff017b226167656e74223a226167656e743a62222c226772616e745f6964223a226772616e745f30314d4236594e4b32394e314856383447474551505159514745222c226d61785f6465707468223a382c226e6f6e6365223a226464373434613138633465303637633438663962316334663534366430386661222c226e6f745f6265666f7265223a22323032362d31322d33315432313a30343a30362e3737303933325a222c227072696e636970616c223a2270736575646f6e796d3a64383964633230643933393866313031316262303064363936633831626432653963303732333264222c2273636f7065223a227061796d656e74733a7772697465227d50b8b8dc1153bdac84aeede897b19a777b3ed09f46f2121ef6ee22a1b6b814f69b6c181a1cf80a915231cfa81a56a202be3841fe072606e2e40f13b99031e13f342534025e804b2b');
INSERT INTO actum_journal.pieces (segment, start, bytes) VALUES (5, 1127, '\xff465231000000e80000000000000008000000000000000800020001000663f45d2f90630000000000000002226477c2e4019398a4f08b3053fef2412a7f23a541a0d264aa219d1433c8a4bac1691732012000300000000092017b226279223a226578616d706c652e636f6d2f6a6f75726e616c222c2263726564656e7469616c223a2231386133376365306435653934333032222c22746172676574223a226772616e745f30314d4236594e4b32394e314856383447474551505159514745222c2274696d657374616d70223a22323032362d31322d33315432313a30343a30362e3833323232375a227d4b7b22726f6f74223a2232336262333838333737303863663935373937323162346562343731393262653039383237346235356566663365663361653331353933373736613036363661227d50b8b8dc538f815253982592216a0d549b8d295b0e648afad0489ad742455b536bc5c58acc5018693852e6917e9eab6da7c941c8a23dc8f4a93209d97d407cec99c01004b85955a5');
INSERT INTO actum_journal.pieces (segment, start, bytes) VALUES (5, 1511, '\xff4652310000002b000000000000000a000000000000000a00010001000663f45d36d20f0000000100000002b9f89e4201e33aed087c4dc65920f724fc784461987df6ec597a6b59c830dc3f237d4d82004b00000000247b226e616d6573223a312c226f727068616e73223a302c227265636f726473223a5b5d7d50b8b8dce43d6bff112cd902a6165fca243961cd7253649f6aebff437d4d4c3af336a0d5b2db9fef3ecb24a539e306d1d399e17ff77bf59cad66a830aed2f0cccd45f50875758cd7');


--
-- Data for Name: segments; Type: TABLE DATA; Schema: actum_journal; Owner: -
--

INSERT INTO actum_journal.segments (first, salt, change, trimmed) VALUES (5, 1583277872, 0, false);
INSERT INTO actum_journal.segments (first, salt, change, trimmed) VALUES (0, 3405015070, 1798751044572673, true);
INSERT INTO actum_journal.segments (first, salt, change, trimmed) VALUES (2, 30717647, 1798751044572673, true);


--
-- Data for Name: versions; Type: TABLE DATA; Schema: actum_journal; Owner: -
--

INSERT INTO actum_journal.versions (part, version) VALUES ('records', 1);
INSERT INTO actum_journal.versions (part, version) VALUES ('changes', 1);
INSERT INTO actum_journal.versions (part, version) VALUES ('credentials', 2);


--
-- Name: credentials credentials_pkey; Type: CONSTRAINT; Schema: actum_journal; Owner: -
--

ALTER TABLE ONLY actum_journal.credentials
    ADD CONSTRAINT credentials_pkey PRIMARY KEY (id);


--
-- Name: head head_pkey; Type: CONSTRAINT; Schema: actum_journal; Owner: -
--

ALTER TABLE ONLY actum_journal.head
    ADD CONSTRAINT head_pkey PRIMARY KEY (single);


--
-- Name: hosts hosts_pkey; Type: CONSTRAINT; Schema: actum_journal; Owner: -
--

ALTER TABLE ONLY actum_journal.hosts
    ADD CONSTRAINT hosts_pkey PRIMARY KEY (host);


--
-- Name: names names_change_key; Type: CONSTRAINT; Schema: actum_journal; Owner: -
--

ALTER TABLE ONLY actum_journal.names
    ADD CONSTRAINT names_change_key UNIQUE (change);


--
-- Name: names names_name_key; Type: CONSTRAINT; Schema: actum_journal; Owner: -
--

ALTER TABLE ONLY actum_journal.names
    ADD CONSTRAINT names_name_key UNIQUE (name);


--
-- Name: names names_pkey; Type: CONSTRAINT; Schema: actum_journal; Owner: -
--

ALTER TABLE ONLY actum_journal.names
    ADD CONSTRAINT names_pkey PRIMARY KEY (pseudonym);


--
-- Name: pieces pieces_pkey; Type: CONSTRAINT; Schema: actum_journal; Owner: -
--

ALTER TABLE ONLY actum_journal.pieces
    ADD CONSTRAINT pieces_pkey PRIMARY KEY (segment, start);


--
-- Name: segments segments_pkey; Type: CONSTRAINT; Schema: actum_journal; Owner: -
--

ALTER TABLE ONLY actum_journal.segments
    ADD CONSTRAINT segments_pkey PRIMARY KEY (first);


--
-- Name: versions versions_pkey; Type: CONSTRAINT; Schema: actum_journal; Owner: -
--

ALTER TABLE ONLY actum_journal.versions
    ADD CONSTRAINT versions_pkey PRIMARY KEY (part);


--
-- Name: by_asker; Type: INDEX; Schema: actum_journal; Owner: -
--

CREATE INDEX by_asker ON actum_journal.credentials USING btree (asked_by) WHERE (asked_by IS NOT NULL);


--
-- Name: by_parent; Type: INDEX; Schema: actum_journal; Owner: -
--

CREATE INDEX by_parent ON actum_journal.credentials USING btree (parent);


--
-- Name: segments_change_idx; Type: INDEX; Schema: actum_journal; Owner: -
--

CREATE INDEX segments_change_idx ON actum_journal.segments USING btree (change);


--
-- PostgreSQL database dump complete
--


