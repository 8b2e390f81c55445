"""Copies of an app's data in a bucket or a mounted folder, and the way back from them.

Only the supervisor talks to the bucket. Litestream runs as the app's user, with no credentials,
and writes to a local folder from which `replication` sends. So every object passes the lease, a
stored file arrives before the write that names it, and no write waits for the network.

    bucket       obstore, with timeouts            litestream    the program
    lease        which host may write              replication   recording and sending writes
    archive      the layout and retention          backups       sending backups
    local_files  reading the app's files           grants        sending the grants
    retrieval    choosing and downloading a copy   drill         checking a copy
    service      one app's background work         wal           the write-ahead log
"""

from pcx_supervisor.offsite.service import check_start, close, keep, reconfigure, service_of

__all__ = ["check_start", "close", "keep", "reconfigure", "service_of"]
