package simulation

// coveragePoint is a fault or an interleaving that the histories are meant to reach.
type coveragePoint string

// The points that a few hundred histories must reach, and those that only ten thousand must.
var commonPoints, rarePoints []coveragePoint

func registerCommon(name coveragePoint) coveragePoint {
	commonPoints = append(commonPoints, name)
	return name
}

func registerRare(name coveragePoint) coveragePoint {
	rarePoints = append(rarePoints, name)
	return name
}

var (
	requestDropped           = registerCommon("request dropped")
	replyLost                = registerCommon("reply lost")
	throttled                = registerCommon("throttled")
	failedButApplied         = registerCommon("500 for a request that took effect")
	requestRejected          = registerCommon("error that is not retried")
	bodyCut                  = registerCommon("body cut")
	bodyStalled              = registerCommon("body stalled")
	keyFailedIn200           = registerCommon("one key failed inside a 200")
	errorIn200               = registerCommon("error inside a 200")
	tableCallFailed          = registerCommon("table call failed")
	killedBeforeRequest      = registerCommon("killed before a request")
	killedAfterRequest       = registerCommon("killed after a request")
	killedMidUpload          = registerRare("killed during a multipart upload")
	terminated               = registerCommon("asked to stop")
	processesOverlapped      = registerCommon("processes overlapped")
	leaseExpired             = registerCommon("lease of a running process expired")
	tableDropped             = registerCommon("table dropped")
	versioningSwitchedMidRun = registerCommon("versioning switched during a run")
	overwrittenAfterRead     = registerCommon("overwritten after the read")
	sameBytesAfterRead       = registerCommon("overwritten with the same bytes after the read")
	retaggedAfterRead        = registerCommon("tagged after the read")
	deletedAfterRead         = registerCommon("deleted after the read")
	rolledBack               = registerCommon("older version made current")
	capped                   = registerCommon("run capped")
	keptForDeleteAfter       = registerCommon("source kept for delete_after")
	keptForAnnotations       = registerCommon("source kept for its annotations")
	deletionRefused          = registerCommon("deletion refused")
	deletedOnEvidence        = registerCommon("deleted on an earlier run's evidence")
	deletedDespiteBatches    = registerCommon("deleted where batches ignore conditions")
	deletedWithoutTheTable   = registerCommon("deleted in an archive without a table")
	versionFreed             = registerCommon("version deleted by its id")
	noncurrentDeleted        = registerCommon("noncurrent version deleted")
	uncommittedBundleWaits   = registerRare("uncommitted bundle left")
	restoredToSource         = registerCommon("restored to the source")
	restoredAfterRetrieval   = registerCommon("restored after a retrieval")
	expired                  = registerCommon("objects expired")
	keptForHold              = registerRare("object kept by a legal hold")
	erased                   = registerCommon("erasure accepted")
	erasureCompleted         = registerCommon("erasure completed and searched for")
	repacked                 = registerCommon("bundle repacked")
	transitioned             = registerCommon("bundle moved to a colder class")
	purged                   = registerCommon("bundle purged")
	deletedWithSampling      = registerCommon("deleted with inspect_every_object = false")
	aclChangedAfterRead      = registerCommon("ACL changed after the read")
	annotatedAfterRead       = registerCommon("annotated after the read")
	uploadOpenedAfterRead    = registerCommon("multipart upload opened after the read")
	keptForUpload            = registerCommon("source kept for an open multipart upload")
	keptForReplication       = registerCommon("source kept for its replication status")
	changedInRaceWindow      = registerRare("source changed between the final check and the delete")
	holdPlacedMidErasure     = registerCommon("legal hold placed during an erasure")
	holdPlacedMidPrune       = registerCommon("legal hold placed during a prune")
	bundleLocked             = registerCommon("bundle stored under Object Lock")
	bundleLost               = registerCommon("bundle lost")
	replacementLost          = registerRare("replacement of a retired bundle lost")
	retiredManifestLost      = registerCommon("manifest of a retired bundle lost")
	retiredByReindex         = registerRare("lost bundle retired by reindex")
	newestExpiredFirst       = registerRare("newest version due before an older one")
	reindexed                = registerCommon("reindexed")

	repackShared              = registerRare("erasure waited for a shared repack")
	deleteMarkerWritten       = registerCommon("delete recorded in the archive")
	deleteRecordedMidPrune    = registerCommon("delete recorded during a prune or an erasure")
	killedMidIndexUpdate      = registerCommon("killed between a segment and the root")
	indexUpdatesOverlapped    = registerCommon("index update began between another's segment and root")
	indexSegmentLost          = registerCommon("index segment lost or corrupt")
	indexRootLost             = registerCommon("index root lost or corrupt")
	indexRootRolledBack       = registerCommon("index root rolled back")
	indexSearchedForErasedKey = registerCommon("index searched for an erased key")
	// This shows that the search of the index's bytes can succeed.
	liveKeyFoundInIndex = registerCommon("live key found in the index's bytes")

	failedAfterLeaseLoss = registerRare("process failed after it lost its lease")
	markerRemoved        = registerRare("delete marker removed")

	// These windows are excused, and too narrow for even ten thousand histories to be sure of meeting them.
	ownerMarkerRemoved    = coveragePoint("another's marker on the same bytes removed after a crash")
	suspendedBeforeDelete = coveragePoint("versioning suspended between the check and the delete")
)

// coverage counts how often each point was reached.
type coverage map[coveragePoint]int
