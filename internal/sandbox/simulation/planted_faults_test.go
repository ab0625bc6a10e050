package simulation

var lostOrStale = []violationKind{lost, stale}

var plantedFaults = []plantedFault{
	// Deleting sources.
	{
		name:    "sources are deleted before their bundle is committed",
		pattern: `return (\w+)\.draft\.Commit\(\w+\.\w+\)`,
		replacement: `for _, row := range $1.draft.Rows() {
			if ENABLED && $1.deletesImmediately() && $1.deleter.storeDeleter != nil {
				$1.deleter.storeDeleter.Delete(ctx, []store.ArchivedObject{{Object: row.Object}})
			}
		}
		$0`,
		detectedAs: []violationKind{lost},
		focus:      deleteFocus,
	},
	{
		name:        "a delete is conditional on the current ETag and not the one that was read",
		pattern:     `(\w+\[i\]\.Ref) = store\.Ref\{Key: (\w+)\.Key, ETag: \w+\.ETag\}`,
		replacement: `$0; if ENABLED { current, _ := d.bucket.Head(ctx, store.Ref{Key: $2.Key}); $1.ETag = cmp.Or(current.ETag, $2.ETag) }`,
		detectedAs:  lostOrStale,
		focus:       deleteFocus,
	},
	{
		name:        "a store is trusted to honour conditions in a batch",
		pattern:     `(if \w+ == deleteInBatches)( \{\s+\w+\.\w+\(ctx, (\w+)\))`,
		replacement: `$1 || ENABLED && len($3) > 0 && !strings.Contains(${3}[0].Key, store.ProbeName)$2`,
		detectedAs:  lostOrStale,
		focus:       deleteFocus,
	},
	{
		name:        "the delete marker is removed although older versions remain",
		pattern:     `(if \w+)( \|\| len\(\w+\) > 0 && !\w+\[0\]\.DeleteMarker \{\s+\w+\.\w+ = nil)`,
		replacement: `$1 && !ENABLED$2`,
		detectedAs:  []violationKind{stale},
		focus:       deleteFocus,
	},
	{
		name:        "sources are not listed again before the delete",
		pattern:     `= \w+\.filterUnchanged\(ctx, (\w+)\)`,
		replacement: `= func() []*target { if ENABLED { return $1 }; targets :$0; return targets }()`,
		detectedAs:  lostOrStale,
		focus:       deleteFocus,
	},
	{
		name:        "tags are not compared before the delete",
		pattern:     `(if err != nil \|\| maps\.Equal\(\w+, [\w.]+\.Attributes\.Tags\))`,
		replacement: `$1 || ENABLED`,
		detectedAs:  lostOrStale,
		focus:       deleteFocus,
	},
	{
		name:        "open multipart uploads are ignored",
		pattern:     `(&& !\w+\.row\.Noncurrent && \w+\[\w+\.row\.Key\])`,
		replacement: `$1 && !ENABLED`,
		detectedAs:  []violationKind{lost},
		focus:       deleteFocus,
	},
	{
		name:        "the replication status is ignored",
		pattern:     `(case \w+\.IsUnreplicated):`,
		replacement: `$1 && !ENABLED:`,
		detectedAs:  []violationKind{lost},
		focus:       deleteFocus,
	},

	// Purging.
	{
		name:        "a purge skips the last-copy check",
		pattern:     `(if err := \w+\.checkNotLastCopy\(ctx, \w+\); err != nil)`,
		replacement: `$1 && !ENABLED`,
		detectedAs:  []violationKind{lost},
		focus:       purgeFocus,
	},
	{
		name:        "reindex retires a lost bundle whose objects are in no other",
		pattern:     `(if \w+)( \{\s+[^\n]*\.TombstoneBundle\(ctx, [\w.]+, catalog\.ArchivedAgain\))`,
		replacement: `$1 || ENABLED$2`,
		detectedAs:  lostOrStale,
		focus:       purgeFocus,
	},
	{
		name:        "a repack drops the Object Lock",
		pattern:     `(StorageClass: \w+\.class, Lock:) (\w+\.lock),`,
		replacement: `$1 map[bool]*policy.ObjectLock{false: $2}[ENABLED],`,
		detectedAs:  []violationKind{unprotected},
		focus:       purgeFocus,
	},

	// Legal holds.
	{
		name:        "a purge takes a bundle without a manifest as not held",
		pattern:     `(if \w+ == nil \{)(\s+return [\w.]+\.hasVersions\(.*\))`,
		replacement: `$1 if ENABLED { return false, nil }$2`,
		detectedAs:  []violationKind{unprotected},
		focus:       purgeFocus,
	},
	{
		name:        "an erasure does not read the holds again after its search",
		pattern:     `(if err := checkHolds\(ctx, [\w.]+, \w+\); err != nil)( \|\| \w+\.DryRun)`,
		replacement: `$1 && !ENABLED$2`,
		detectedAs:  []violationKind{unprotected},
		focus:       erasureFocus,
	},
	{
		name:        "expiry ignores a hold placed during the prune",
		pattern:     `(if err != nil \|\| )(newHolds\.MayCoverRange\(.*\)) \{`,
		replacement: `$1$2 && !ENABLED {`,
		detectedAs:  lostOrStale,
		focus:       expiryFocus,
	},

	// Expiry.
	{
		name:    "the key rolls back when its newest version expires first",
		pattern: `(func \(.*\) markOlderVersions\((?s:.*?)\) error \{)`,
		replacement: `$1
		if ENABLED {
			return nil
		}`,
		detectedAs: []violationKind{stale},
		focus:      expiryFocus,
	},
	{
		name:        "objects expire a day early",
		pattern:     `return !(\w+)\.IsZero\(\) && !([\w.]+\.Now)\.Before\(\w+\)`,
		replacement: `$0 || ENABLED && !$1.IsZero() && !$2.Add(24*time.Hour).Before($1)`,
		detectedAs:  lostOrStale,
		focus:       expiryFocus,
	},
	{
		name:        "expire_on is ignored",
		pattern:     `return (\w+)\.ExpireOn, nil`,
		replacement: `if ENABLED { return time.Time{}, nil }; $0`,
		detectedAs:  []violationKind{unexpired},
		focus:       expiryFocus,
	},
	{
		name:        "a partition expires from the start of its day",
		pattern:     `\.Add\(Day\.Std\(\) \+ \w+\.ExpirePartitionsAfter\.Std\(\)\)`,
		replacement: `$0.Add(map[bool]time.Duration{true: -Day.Std()}[ENABLED])`,
		detectedAs:  lostOrStale,
		focus:       expiryFocus,
	},
	{
		name:        "max_versions keeps one version too few",
		pattern:     `min\((len\(\w+\)), ([\w.]+\.MaxVersions)\)`,
		replacement: `min($1, max($2-map[bool]int{true: 1}[ENABLED], 1))`,
		detectedAs:  []violationKind{lost},
		focus:       expiryFocus,
	},

	// The key index and delete markers.
	{
		name:    "an erasure completes without reaching the key index",
		pattern: `(func \(c \*Catalog\) RemoveErasureFromIndex\(.*\) error \{)`,
		replacement: `$1
		if ENABLED {
			return nil
		}`,
		detectedAs: []violationKind{unerased},
		focus:      erasureFocus,
	},
	{
		name:        "a tombstone is written without a journal entry",
		pattern:     `(file := change\{kind: .*\n\s+)if err := (c\.announceChange\(ctx, file\))`,
		replacement: `${1}if err := func() error { if ENABLED { return nil }; return $2 }()`,
		detectedAs:  []violationKind{wrongAnswer},
		focus:       erasureFocus,
	},
	{
		name:    "a repack drops delete markers",
		pattern: `(func \(c \*Catalog\) WriteDeleteMarkers\(.*\) error \{)`,
		replacement: `$1
		if ENABLED && len(rows) > 0 && rows[0].Marker != nil && rows[0].Marker.Reason == manifest.KeyDeleted {
			if b, _ := c.DescribeBundle(ctx, bundleID); b == nil || len(b.Supersedes) > 0 {
				return nil
			}
		}`,
		detectedAs: []violationKind{stale},
		focus:      erasureFocus,
	},
}
