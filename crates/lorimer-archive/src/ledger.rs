//! The bill, and the record of calls that lets none be paid for twice.

use lorimer_core::Digest;
use lorimer_core::spend::{Endings, Role, Spend};
use lorimer_gateway::{Ledger, LedgerError, Recorded, Settlement};
use rusqlite::{Connection, params};
use tokio_util::sync::CancellationToken;

use crate::{Account, Archive, ArchiveError, Bill, Json, RunId, digest, execute, json};

pub(crate) const SAVED: &str = "saved";

/// The gateway's ledger for one run.
pub struct RunLedger {
    pub archive: Archive,
    pub run: RunId,
    /// Once cancelled, no new call is sent, while those in flight are left to finish.
    pub interrupt: CancellationToken,
}

impl Ledger for RunLedger {
    fn lookup(&self, key: Digest) -> Result<Option<Recorded>, LedgerError> {
        let read = |row: &rusqlite::Row| {
            Ok(Recorded { owner: digest(row, 0)?, body: row.get(1)?, spend: json(row, 2)? })
        };
        self.archive.one("SELECT owner, body, spend FROM calls WHERE key = ?", [key.0], read).map_err(failed)
    }

    fn reserve(&self, role: Role, usd: f64) -> Result<u64, LedgerError> {
        if self.interrupt.is_cancelled() {
            return Err(LedgerError("interrupted".to_owned()));
        }
        reserve(&self.archive.connection(), self.run, role, usd).map_err(failed)
    }

    fn settle(&self, ticket: u64, outcome: Settlement) -> Result<(), LedgerError> {
        if outcome == Settlement::Lost {
            return Ok(());
        }
        let settle = |db: &Connection| {
            let mut release = db.prepare_cached("DELETE FROM reservations WHERE id = ? RETURNING role")?;
            let role: String = release.query_row([ticket], |row| row.get(0))?;
            let Settlement::Answered { key, recorded } = outcome else { return Ok(()) };
            record(db, self.run, &role, key, &recorded)
        };
        self.archive.write(settle).map_err(failed)
    }
}

fn failed(error: rusqlite::Error) -> LedgerError {
    LedgerError(error.to_string())
}

pub(crate) fn reserve(db: &Connection, run: RunId, role: Role, usd: f64) -> rusqlite::Result<u64> {
    execute(
        db,
        "INSERT INTO reservations (run, role, usd) VALUES (?, ?, ?)",
        params![run, role.name(), usd],
    )?;
    Ok(db.last_insert_rowid() as u64)
}

pub(crate) fn record(
    db: &Connection,
    run: RunId,
    role: &str,
    key: Digest,
    call: &Recorded,
) -> rusqlite::Result<()> {
    let values = params![key.0, call.owner.0, call.body, Json(call.spend)];
    execute(db, "INSERT OR IGNORE INTO calls VALUES (?, ?, ?, ?)", values)?;
    charge(db, run, role, call.spend, 0)
}

pub(crate) fn charge(
    db: &Connection,
    run: RunId,
    account: &str,
    spend: Spend,
    rollouts: u64,
) -> rusqlite::Result<()> {
    let sql = "INSERT INTO spend VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15)
        ON CONFLICT DO UPDATE SET
        usd = usd + ?3, calls = calls + ?4, input_tokens = input_tokens + ?5, output_tokens = output_tokens + ?6,
        unpriced_calls = unpriced_calls + ?7, rollouts = rollouts + ?8, cached_tokens = cached_tokens + ?9,
        cache_saved_usd = cache_saved_usd + ?10, cut_off = cut_off + ?11, refused = refused + ?12,
        filtered = filtered + ?13, empty = empty + ?14, malformed = malformed + ?15";
    let Endings { cut_off, refused, filtered, empty, malformed } = spend.endings;
    let values = params![
        run,
        account,
        spend.usd,
        spend.calls,
        spend.input_tokens,
        spend.output_tokens,
        spend.unpriced_calls,
        rollouts,
        spend.cached_tokens,
        spend.cache_saved_usd,
        cut_off,
        refused,
        filtered,
        empty,
        malformed
    ];
    execute(db, sql, values).map(drop)
}

impl Archive {
    /// All that a run has spent, over every start.
    pub fn bill(&self, run: RunId) -> Result<Bill, ArchiveError> {
        let accounts = self.all("SELECT * FROM spend WHERE run = ?", [run], |row| {
            let spend = Spend {
                usd: row.get("usd")?,
                calls: row.get("calls")?,
                input_tokens: row.get("input_tokens")?,
                output_tokens: row.get("output_tokens")?,
                unpriced_calls: row.get("unpriced_calls")?,
                cached_tokens: row.get("cached_tokens")?,
                cache_saved_usd: row.get("cache_saved_usd")?,
                endings: Endings {
                    cut_off: row.get("cut_off")?,
                    refused: row.get("refused")?,
                    filtered: row.get("filtered")?,
                    empty: row.get("empty")?,
                    malformed: row.get("malformed")?,
                },
            };
            Ok((row.get::<_, String>("account")?, Account { spend, rollouts: row.get("rollouts")? }))
        })?;
        let mut bill = Bill { by_role: accounts.into_iter().collect(), ..Bill::default() };
        bill.saved = bill.by_role.remove(SAVED).unwrap_or_default();
        let sql = "SELECT role, count(*), sum(usd) FROM reservations WHERE run = ? GROUP BY role";
        let lost: Vec<(String, u64, f64)> = self.all(sql, [run], |row| row.try_into())?;
        for (role, calls, usd) in lost {
            bill.by_role.entry(role).or_default().spend.usd += usd;
            bill.lost_calls += calls;
            bill.lost_usd += usd;
        }
        let roles = || bill.by_role.values();
        bill.total = Account {
            spend: roles().map(|it| it.spend).sum(),
            rollouts: roles().map(|it| it.rollouts).sum(),
        };
        Ok(bill)
    }
}
