package d1

import (
	"strings"
	"sync"
)

// There is one table. A space's rows share a key prefix, empty unless the database is shared. The row
// whose key is the bare prefix is the head: its v is the owner, and it alone uses the integer columns.
const sqlCreate = `CREATE TABLE IF NOT EXISTS perdure(k TEXT PRIMARY KEY, v TEXT NOT NULL,` +
	` format INTEGER, epoch INTEGER, wake INTEGER, lease INTEGER)`

// layout is what depends on where the table is.
type layout struct {
	create string
	// group is the most rows that one statement writes.
	group int
}

var (
	// Cloudflare bills each row and each index entry written, so there the table is its own index.
	billed = layout{sqlCreate + ` WITHOUT ROWID`, maxGroup}
	// In a file the keys are apart from the values, so a search reads no value and one of up to 4 kB
	// needs no page of its own. A statement is cheap, and one that writes many rows needs a journal.
	local = layout{sqlCreate, 1}
)

const (
	sqlGet         = `SELECT v FROM perdure WHERE k=?`
	sqlScan        = `SELECT k,v FROM perdure WHERE k>=? AND k<? ORDER BY k LIMIT ?`
	sqlScanReverse = `SELECT k,v FROM perdure WHERE k>=? AND k<? ORDER BY k DESC LIMIT ?`

	inboxHolds = `EXISTS(SELECT 1 FROM perdure WHERE k>=? AND k<?)`
	// sqlHead gives one row even if there is no head: see parseHead.
	sqlHead = `SELECT ` + inboxHolds + `||' '||ifnull((SELECT format||' '||epoch||' '||wake||' '||v FROM perdure WHERE k=?),'0 0 0 ')`

	// A claim that may not succeed changes nothing, and the head read after it says why.
	sqlClaim = `INSERT INTO perdure(k,v,format,epoch,wake,lease) VALUES(?,?,?,1,0,?) ON CONFLICT(k) DO UPDATE` +
		` SET v=excluded.v, format=excluded.format, epoch=epoch+1, lease=excluded.lease` +
		` WHERE format<=excluded.format AND (v=excluded.v OR lease<=?)`
	sqlReclaim = `UPDATE perdure SET epoch=epoch+1, lease=? WHERE k=? AND v=? AND format<=?`
	// A released lease is zero, and a renewal that arrives late must not bring it back.
	sqlRenew   = `UPDATE perdure SET lease=? WHERE k=? AND epoch=? AND lease>0`
	sqlRelease = `UPDATE perdure SET lease=0 WHERE k=? AND epoch=? AND lease>0 AND NOT ` + inboxHolds
	sqlPost    = `INSERT OR IGNORE INTO perdure(k,v) SELECT ?,? WHERE NOT EXISTS(SELECT 1 FROM perdure WHERE k=? AND format>?)`

	// A D1 batch cannot branch, but any failure undoes it. So the fence is a subquery that yields
	// NULL for a stale epoch and breaks NOT NULL. It rides on the first row that a commit puts, if any,
	// so that most commits are one statement.
	sqlFencedPut = `INSERT INTO perdure(k,v) VALUES(?,(SELECT ? FROM perdure WHERE k=? AND epoch=?))`
	sqlFence     = `INSERT INTO perdure(k,v) VALUES(?,(SELECT v FROM perdure WHERE k=? AND epoch=?)) ON CONFLICT(k) DO NOTHING`
	sqlClear     = `DELETE FROM perdure WHERE k>=? AND k<?`
	// A REPLACE would give the row a new rowid, and so write its index entry too.
	sqlOverwrite = ` ON CONFLICT(k) DO UPDATE SET v=excluded.v`
	sqlSetWake   = `UPDATE perdure SET wake=? WHERE k=? AND wake<>?`
)

// sqlSizedScan is a scan for D1, which has no cursor to stop early: a pass over the sizes finds
// where the page ends before any value is sent.
func sqlSizedScan(order string) string {
	return `SELECT p.k,p.v FROM (SELECT k, sum(n) OVER (ORDER BY k ` + order + ` ROWS UNBOUNDED PRECEDING)-n AS before` +
		` FROM (SELECT k, length(k)+octet_length(v) AS n FROM perdure WHERE k>=? AND k<? ORDER BY k ` + order + ` LIMIT ?)) s` +
		` CROSS JOIN perdure p ON p.k=s.k WHERE s.before<? ORDER BY s.k ` + order
}

// maxGroup rows of two parameters stay within Cloudflare's 100 a statement.
const maxGroup = 48

// groupSize says how many of n rows go in the next statement. Few sizes mean few texts to cache.
func groupSize(n, limit int) int {
	if n = min(n, limit); n > 8 {
		return n &^ 7
	}
	return n
}

type groupSQL struct{ fencedPut, put, remove [maxGroup + 1]string }

var grouped = sync.OnceValue(func() *groupSQL {
	var g groupSQL
	for n := 1; n <= maxGroup; n++ {
		if groupSize(n, maxGroup) == n {
			g.fencedPut[n] = sqlFencedPut + strings.Repeat(`,(?,?)`, n-1) + sqlOverwrite
			g.put[n] = `INSERT INTO perdure(k,v) VALUES(?,?)` + strings.Repeat(`,(?,?)`, n-1) + sqlOverwrite
			g.remove[n] = `DELETE FROM perdure WHERE k IN(?` + strings.Repeat(`,?`, n-1) + `)`
		}
	}
	return &g
})

func statement(sql string, args ...any) Statement { return Statement{sql, args} }
