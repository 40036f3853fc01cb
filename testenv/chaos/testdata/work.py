"""One turn of the realistic workload, run in a session's workspace: work.py TURN REPORTS.

The turn commits to git, moves a folder, rewrites a large file and writes to two live SQLite
databases. Each step can be killed at any instant and leaves a state that the next turn accepts.
So whatever inspect() finds wrong after a recovery is a state that the files never had.

A turn that finds no writer alive has a new sandbox. It first writes an inspection to the folder
REPORTS, which lies outside the session and is never rolled back.
"""

import fcntl
import glob
import json
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import time

DATA = ".build"
READY = f"{DATA}/ready"
DATABASES = {f"{DATA}/accounts.db": "delete", f"{DATA}/accounts-wal.db": "wal"}
ACCOUNTS = 6000

# Each block of the bundle begins with its generation. The stamp has the last whole generation.
BUNDLE, STAMP = f"{DATA}/bundle.bin", f"{DATA}/bundle.stamp"
BLOCKS, BLOCK_SIZE = 96, 64 << 10

WRITER_LOCK = "/tmp/writer.lock"


def write_number(path, number):
    """Replaces a counter with one small write, which a kill cannot cut."""
    with open(path, "r+b", buffering=0) as file:
        file.write(b"%016d" % number)


def read_number(path):
    with open(path, "rb") as file:
        return int(file.read(16))


def create(path, content):
    with open(path, "wb") as file:
        file.write(content)


def git(*args):
    done = subprocess.run(["git", *args], capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"git {' '.join(args)} failed: {done.stderr}")
    return done.stdout


def connect(path):
    return sqlite3.connect(f"file:{path}?mode=rw", uri=True, timeout=50, isolation_level=None)


def acknowledged(database):
    """Names the file in which the writer notes each commit, after the commit."""
    return f"{DATA}/log-{os.path.basename(database)}.txt"


def set_up():
    for path in [".git", DATA, *glob.glob("src-*")]:
        shutil.rmtree(path, ignore_errors=True)
    os.mkdir(DATA)
    os.mkdir("src-0")
    for i in range(20):
        create(f"src-0/module{i}.py", os.urandom(400).hex().encode())
    create(".gitignore", DATA.encode())
    git("init", "--quiet", "--initial-branch=main", "--template=")
    git("config", "user.name", "Soak")
    git("config", "user.email", "soak@example.invalid")
    # A slow hook keeps git's locks held for long enough to be checkpointed.
    os.mkdir(".git/hooks")
    create(".git/hooks/pre-commit", b"#!/bin/sh\nsleep 0.1\n")
    os.chmod(".git/hooks/pre-commit", 0o755)
    git("add", "--all")
    git("commit", "--quiet", "--no-verify", "--message=start")

    for path, mode in DATABASES.items():
        create(path, b"")
        create(acknowledged(path), b"%016d" % 0)
        db = connect(path)
        db.executescript(f"""
            pragma journal_mode = {mode};
            create table accounts (id integer primary key, balance integer, note text);
            create index by_balance on accounts (balance);
            create table turns (id text);
            create table commits (count integer);
            insert into commits values (0);
            with recursive ids(id) as (values (1) union all select id + 1 from ids where id < {ACCOUNTS})
                insert into accounts select id, 0, printf('%0200d', id) from ids;
        """)
        db.close()
    create(BUNDLE, block(0) * BLOCKS)
    create(STAMP, b"%016d" % 0)
    create(READY, b"")


def transfer(path, db):
    db.execute("begin immediate")
    for _ in range(4):
        amount = random.randrange(1000)
        for change in amount, -amount:
            db.execute("update accounts set balance = balance + ? where id = ?", (change, random.randint(1, ACCOUNTS)))
    [(count,)] = db.execute("update commits set count = count + 1 returning count")
    db.execute("commit")
    write_number(acknowledged(path), count)


def keep_writing():
    """Commits some 50 times a second to each database, until it is killed or the disk is full."""
    connections = {path: connect(path) for path in DATABASES}
    for db in connections.values():
        db.execute("pragma wal_autocheckpoint = 100")
    while True:
        for path, db in connections.items():
            transfer(path, db)
        time.sleep(0.02)


def start_writer(lock):
    """The writer inherits the lock, and so holds it for as long as it lives."""
    nothing = subprocess.DEVNULL
    subprocess.Popen([sys.executable, __file__, "writer"], pass_fds=[lock.fileno()], start_new_session=True,
                     stdin=nothing, stdout=nothing, stderr=nothing)


def block(generation):
    return (b"%016d" % generation).ljust(BLOCK_SIZE, b".")


def rewrite_bundle():
    generation = read_number(BUNDLE) + 1
    with open(BUNDLE, "r+b", buffering=0) as file:
        for _ in range(BLOCKS):
            file.write(block(generation))
            time.sleep(0.001)
    write_number(STAMP, generation)
    return generation


def move_folder():
    [old] = glob.glob("src-*")
    new = f"src-{int(old[4:]) + 1}"
    os.rename(old, new)
    return new


def work(turn):
    create(f"{move_folder()}/{turn}.txt", turn.encode())
    for path in DATABASES:
        db = connect(path)
        db.execute("insert into turns values (?)", (turn,))
        db.close()
    rewrite_bundle()
    git("add", "--all")
    move_folder()
    git("add", "--all")
    git("commit", "--quiet", "--all", f"--message={turn}")
    if random.random() < 0.5:
        git("gc", "--quiet", "--prune=now")
    generation = rewrite_bundle()
    time.sleep(0.3)
    move_folder()
    print("finished", turn, "with generation", generation)


def inspect_git():
    fsck = subprocess.run(["git", "fsck", "--no-dangling", "--no-progress"], capture_output=True, text=True)
    log = subprocess.run(["git", "log", "--format=%s"], capture_output=True, text=True)
    return {
        "fsck": fsck.stdout + fsck.stderr + (f"exit status {fsck.returncode}" if fsck.returncode else ""),
        "commits": log.stdout.split(),
        "locks": glob.glob(".git/**/*.lock", recursive=True),
    }


def inspect_database(path):
    found = {"name": path, "acknowledged": read_number(acknowledged(path))}
    db = connect(path)
    try:
        found["integrity"] = "\n".join(line for (line,) in db.execute("pragma integrity_check(3)"))
        [(found["balance"],)] = db.execute("select sum(balance) from accounts")
        [(found["commits"],)] = db.execute("select count from commits")
        found["turns"] = [turn for (turn,) in db.execute("select id from turns")]
    except sqlite3.OperationalError:
        raise  # This is no sign of damage: the disk may be full.
    except sqlite3.DatabaseError as error:
        found["integrity"] = str(error)
    finally:
        db.close()
    return found


def inspect():
    if not os.path.exists(READY):
        return {"blank": True}
    with open(BUNDLE, "rb") as file:
        blocks = [int(os.pread(file.fileno(), 16, i * BLOCK_SIZE)) for i in range(BLOCKS)]
    files = []
    for path in glob.glob("src-*/*.txt"):
        with open(path) as file:
            turn = file.read()
        if os.path.basename(path) == f"{turn}.txt":
            files.append(turn)
    return {
        **inspect_git(),
        "folders": glob.glob("src-*"),
        "files": files,
        "databases": [inspect_database(path) for path in DATABASES],
        "blocks": blocks,
        "stamp": read_number(STAMP),
    }


def run_turn(turn, reports):
    with open(WRITER_LOCK, "w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            pass
        else:
            inspection = inspect()
            # The rename keeps a killed turn from leaving half a report.
            create(f"{reports}/unfinished", json.dumps(inspection).encode())
            os.rename(f"{reports}/unfinished", f"{reports}/{time.time_ns()}.json")
            if inspection.get("blank"):
                set_up()
            start_writer(lock)
    work(turn)


if __name__ == "__main__":
    if sys.argv[1] == "writer":
        keep_writing()
    else:
        run_turn(*sys.argv[1:])
