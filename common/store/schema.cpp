#include "common/store/schema.h"

#include <array>

namespace bridle {
namespace {

// Blobs are messages of bridle.proto and agent.proto. Columns repeat from them what is searched or summed.
constexpr const char* kVersion1 = R"sql(
CREATE TABLE jobs (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  uid INTEGER NOT NULL,
  token TEXT,
  user TEXT,
  program TEXT,
  nested INTEGER,
  part INTEGER,  -- of a cluster's job
  bank TEXT,
  ended_by_bridle INTEGER,
  ended_at_usec INTEGER,
  cpu_usec INTEGER,
  wall_usec INTEGER,
  peak_memory_bytes INTEGER,
  memory_byte_seconds REAL,
  read_bytes INTEGER,
  write_bytes INTEGER,
  millislots INTEGER,  -- over all its nodes
  requested_wall_usec INTEGER,
  requested_memory_bytes INTEGER,
  record BLOB
);
CREATE UNIQUE INDEX jobs_by_token ON jobs (uid, token) WHERE token IS NOT NULL;
CREATE INDEX jobs_by_end ON jobs (ended_at_usec) WHERE ended_at_usec IS NOT NULL;

CREATE TABLE events (
  id INTEGER PRIMARY KEY,
  job INTEGER,
  uid INTEGER,
  user TEXT,
  time_usec INTEGER NOT NULL,
  rule TEXT NOT NULL,
  notable INTEGER NOT NULL,  -- a verdict or someone's act, and not what happens to every job
  event BLOB NOT NULL
);
CREATE INDEX events_by_job ON events (job);
CREATE INDEX notable_events ON events (id) WHERE notable;

-- What the agent needs to carry on with a job, until all of it has been cleared away.
CREATE TABLE live (job INTEGER PRIMARY KEY, life BLOB NOT NULL);
-- How to start a job that is not started at once. It holds the environment, so it goes as soon as it can.
CREATE TABLE launches (job INTEGER PRIMARY KEY, launch BLOB NOT NULL);
-- The jobs that have a checkpoint, live or not, with what a restore needs. Their launches stay too.
CREATE TABLE images (job INTEGER PRIMARY KEY, checkpointed INTEGER NOT NULL, life BLOB NOT NULL);

-- What the agent has made or promised apart from jobs, such as the cgroups that hold them.
CREATE TABLE node (kind TEXT, name TEXT, value BLOB NOT NULL, PRIMARY KEY (kind, name)) WITHOUT ROWID
)sql";

constexpr const char* kVersion2 = R"sql(
-- An array has a row, and so has each of its tasks that has started or been changed. See job_rows.h.
ALTER TABLE jobs ADD COLUMN is_array INTEGER;

-- The ended jobs that can be run again. Their launches stay too.
  CREATE TABLE reruns (
    job INTEGER PRIMARY KEY,
    uid INTEGER NOT NULL,
    ended_at_usec INTEGER NOT NULL,
    blocker INTEGER,  -- the job whose end cancelled it
    life BLOB NOT NULL
  );
  CREATE INDEX reruns_by_end ON reruns (ended_at_usec);
  CREATE INDEX reruns_by_owner ON reruns (uid);
  CREATE INDEX reruns_by_blocker ON reruns (blocker) WHERE blocker IS NOT NULL;


  -- The bytes that each user's jobs take. Triggers keep it, by inserting changes into the view.
  CREATE TABLE footprints (uid INTEGER PRIMARY KEY, bytes INTEGER NOT NULL);
  CREATE VIEW growth (uid, bytes) AS SELECT uid, bytes FROM footprints;
  CREATE TRIGGER grow INSTEAD OF INSERT ON growth WHEN new.uid IS NOT NULL AND new.bytes != 0 BEGIN
    INSERT INTO footprints VALUES (new.uid, new.bytes) ON CONFLICT (uid) DO UPDATE SET bytes = bytes + new.bytes;
  END;
  INSERT INTO growth SELECT uid, sum(length(record)) FROM jobs GROUP BY uid;
  INSERT INTO growth SELECT uid, sum(length(event)) FROM events GROUP BY uid;
  INSERT INTO growth SELECT uid, sum(length(launch)) FROM launches CROSS JOIN jobs ON id = job GROUP BY uid;
  CREATE TRIGGER record_written AFTER UPDATE OF record ON jobs BEGIN
    INSERT INTO growth VALUES (new.uid, length(new.record) - ifnull(length(old.record), 0)); END;
  CREATE TRIGGER record_deleted AFTER DELETE ON jobs BEGIN
    INSERT INTO growth VALUES (old.uid, -length(old.record)); END;
  CREATE TRIGGER event_added AFTER INSERT ON events BEGIN
    INSERT INTO growth VALUES (new.uid, length(new.event)); END;
  CREATE TRIGGER event_deleted AFTER DELETE ON events BEGIN
    INSERT INTO growth VALUES (old.uid, -length(old.event)); END;
  CREATE TRIGGER launch_added AFTER INSERT ON launches BEGIN
    INSERT INTO growth SELECT uid, length(new.launch) FROM jobs WHERE id = new.job; END;
  CREATE TRIGGER launch_deleted AFTER DELETE ON launches BEGIN
    INSERT INTO growth SELECT uid, -length(old.launch) FROM jobs WHERE id = old.job; END;
  CREATE TRIGGER rerun_added AFTER INSERT ON reruns BEGIN
    INSERT INTO growth VALUES (new.uid, length(new.life)); END;
  CREATE TRIGGER rerun_deleted AFTER DELETE ON reruns BEGIN
    INSERT INTO growth VALUES (old.uid, -length(old.life)); END
)sql";

constexpr const char* kNodesVersion3 = R"sql(
  -- A node's notes of a cluster's jobs. One that changes gets a new number.
  CREATE TABLE receipts (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    uid INTEGER NOT NULL,
    time_usec INTEGER,  -- null until its job or part has ended
    receipt BLOB NOT NULL
  );
  CREATE INDEX receipts_by_time ON receipts (time_usec);
  CREATE INDEX receipts_by_owner ON receipts (uid);
  CREATE TRIGGER receipt_added AFTER INSERT ON receipts BEGIN
    INSERT INTO growth VALUES (new.uid, length(new.receipt)); END;
  CREATE TRIGGER receipt_deleted AFTER DELETE ON receipts BEGIN
    INSERT INTO growth VALUES (old.uid, -length(old.receipt)); END
)sql";

// JobStore::fill_new_columns gives older rows their values.
constexpr const char* kVersion4 = R"sql(
ALTER TABLE jobs ADD COLUMN state TEXT;
ALTER TABLE jobs ADD COLUMN reason TEXT;
ALTER TABLE jobs ADD COLUMN exit_code INTEGER;
ALTER TABLE jobs ADD COLUMN name TEXT;
ALTER TABLE jobs ADD COLUMN queue TEXT;
ALTER TABLE jobs ADD COLUMN nodes TEXT;  -- with commas between
ALTER TABLE jobs ADD COLUMN gpus INTEGER;  -- over all its nodes
ALTER TABLE jobs ADD COLUMN gpu_utilization REAL;
ALTER TABLE jobs ADD COLUMN submitted_at_usec INTEGER;
ALTER TABLE jobs ADD COLUMN started_at_usec INTEGER;
ALTER TABLE jobs ADD COLUMN restored_cpu_usec INTEGER;
CREATE INDEX unfilled_jobs ON jobs (id) WHERE state IS NULL;
DROP INDEX notable_events;
CREATE INDEX notable_events ON events (notable, id) WHERE notable = TRUE;

-- The CPU time that users' processes had outside any job, by the quarter of an hour.
CREATE TABLE outside_use (
  time_usec INTEGER NOT NULL, "user" TEXT NOT NULL, cpu_usec INTEGER NOT NULL, PRIMARY KEY (time_usec, "user"))
)sql";

}  // namespace

std::vector<const char*> migrations_with(const char* own_tables) {
  return {kVersion1, kVersion2, own_tables, kVersion4};
}

const char* node_tables() { return kNodesVersion3; }

}  // namespace bridle
