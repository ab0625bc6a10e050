package simulation

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/terraformproviderarchiver/terraform-provider-archiver/internal/sandbox/s3server"
)

const (
	// largeBytes is the threshold from which a run may copy an object on the server.
	largeBytes = 2000
	// hugeBytes is more than one part of an upload.
	hugeBytes = 8<<20 + 1000

	replicationPending   = "PENDING"
	replicationFailed    = "FAILED"
	replicationCompleted = "COMPLETED"
)

var annotations = map[string][]byte{"note": []byte("no bundle stores this")}

var randomBytes = sync.OnceValue(func() []byte {
	data := make([]byte, hugeBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // It never fails.
	return data
})

// modifySource acts as the source bucket's owner, mostly on the key of the latest request.
func (s *simulation) modifySource() {
	key := chooseOne(s.random, keys...)
	if s.drawPercent(70) {
		key = s.activeKey
	}
	for range chooseOne(s.random, 1, 1, 2, 3) {
		s.modifyKey(key)
	}
}

func (s *simulation) modifyKey(key string) {
	changes := []func(string){
		s.writeObject, s.writeObject, s.writeObject, s.writeObject, s.writeObject, s.writeObject, s.writeObject,
		s.changeTags, s.changeTags, s.changeTags, s.addAnnotation, s.toggleUpload, s.deleteObject, s.rollBack,
	}
	if s.hasACLs {
		changes = append(changes, s.changeACL, s.changeACL, s.changeACL)
	}
	if s.hasReplication {
		changes = append(changes, s.completeReplication, s.completeReplication)
	}
	chooseOne(s.random, changes...)(key)
}

// writeObject has few bodies for each key, so that they repeat.
func (s *simulation) writeObject(key string) {
	o := s3server.Object{
		Key:      key,
		Body:     fmt.Appendf(nil, "<%s of %q>", chooseOne(s.random, "first", "first", "second", "third"), key),
		Headers:  map[string]string{"Content-Type": chooseOne(s.random, "text/plain", "text/plain", "text/csv")},
		Metadata: chooseOne(s.random, nil, nil, map[string]string{"by": "one"}, map[string]string{"by": "two"}),
		Tags:     s.randomTags(),
		Grants:   s.randomGrants(),
	}
	if s.hasReplication {
		o.ReplicationStatus = chooseOne(s.random, replicationPending, replicationPending, replicationFailed, replicationCompleted)
	}
	switch before := s.current[key]; {
	case s.isBeingArchived(before) && len(before.body) < hugeBytes && s.drawPercent(50):
		o.Body = before.body
	case s.hasHugeObject && len(s.written[key]) == 0 && key == keys[0]:
		o.Body = randomBytes()
	case s.drawPercent(15):
		o.Body = bytes.Repeat(o.Body, largeBytes/10)
	case s.drawPercent(5):
		o.Body = nil
	case s.drawPercent(3):
		o.Annotations = annotations
	}
	before := s.current[key]
	s.source.Put(o)
	s.observeOwnerChange(key)
	s.logf("the owner writes %s", s.current[key])
	if s.isBeingArchived(before) {
		if s.recordCoverage(overwrittenAfterRead); before.sum == s.current[key].sum {
			s.recordCoverage(sameBytesAfterRead)
		}
	}
}

func (s *simulation) isBeingArchived(v *version) bool {
	return slices.ContainsFunc(s.suspended, func(p *process) bool { return p.hasRead(v) })
}

func (s *simulation) randomTags() map[string]string {
	if s.drawPercent(45) {
		return nil
	}
	return chooseOne(s.random, map[string]string{"team": "red"}, map[string]string{"team": "blue", ttlTag: chooseOne(s.random, ttlOneDay, ttlOneDay, ttlOneDay, "never", "soon")})
}

func (s *simulation) randomGrants() []s3server.Grant {
	if !s.hasACLs || s.drawPercent(50) {
		return nil
	}
	grantee := chooseOne(s.random, s3server.CanonicalID("222222222222"), "http://acs.amazonaws.com/groups/global/AllUsers")
	return []s3server.Grant{{Grantee: grantee, Permission: "READ"}}
}

// mutateObject changes the current version of key in place, which leaves its ETag and its modified time as they are.
func (s *simulation) mutateObject(key string, revealedBy s3server.Op, afterRead coveragePoint, edit func(*s3server.Object)) {
	v := s.current[key]
	if v == nil {
		return
	}
	s.coverIf(afterRead, s.isBeingArchived(v))
	s.source.Update(key, edit)
	o, _ := s.source.Get(key)
	v.mutations = append(v.mutations, mutation{s.nextTick(), revealedBy, v.fingerprint})
	v.fingerprint = s.fingerprintOf(&o)
	if len(o.Annotations) > 0 && v.annotatedTick == 0 {
		v.annotatedTick = s.nextTick()
	}
	s.logf("the owner changes what %s shows of %s", revealedBy, v)
}

func (s *simulation) changeTags(key string) {
	s.mutateObject(key, s3server.GetObjectTagging, retaggedAfterRead, func(o *s3server.Object) { o.Tags = s.randomTags() })
}

func (s *simulation) changeACL(key string) {
	s.mutateObject(key, s3server.GetObjectACL, aclChangedAfterRead, func(o *s3server.Object) { o.Grants = s.randomGrants() })
}

func (s *simulation) addAnnotation(key string) {
	s.mutateObject(key, s3server.ListObjectAnnotations, annotatedAfterRead, func(o *s3server.Object) { o.Annotations = annotations })
}

func (s *simulation) completeReplication(key string) {
	if v := s.current[key]; v != nil && v.replicationStatus == replicationPending {
		s.source.Update(key, func(o *s3server.Object) { o.ReplicationStatus = replicationCompleted })
		v.replicationStatus = replicationCompleted
		s.logf("%s is replicated", v)
	}
}

// toggleUpload opens a multipart upload to key, or aborts the one that is open.
func (s *simulation) toggleUpload(key string) {
	ctx, client := context.Background(), s.s3.Client()
	if u, open := s.uploads[key]; open {
		s.logf("the owner aborts the upload to %q", key)
		delete(s.uploads, key)
		if _, err := client.AbortMultipartUpload(ctx, &s3.AbortMultipartUploadInput{Bucket: &s.source.Name, Key: &key, UploadId: &u.id}); err != nil {
			s.addViolation(lost, "the owner's upload to %q is gone: %v", key, err)
		}
		return
	}
	s.logf("the owner opens an upload to %q", key)
	created, err := client.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{Bucket: &s.source.Name, Key: &key})
	if err != nil {
		s.addViolation(unconverged, "the owner cannot open an upload to %q: %v", key, err)
		return
	}
	s.coverIf(uploadOpenedAfterRead, s.isBeingArchived(s.current[key]))
	s.uploads[key] = upload{*created.UploadId, s.nextTick()}
}

func (s *simulation) deleteObject(key string) {
	if s.current[key] == nil {
		return
	}
	if s.isBeingArchived(s.current[key]) {
		s.recordCoverage(deletedAfterRead)
	}
	s.logf("the owner deletes %q", key)
	s.source.Delete(key)
	s.observeOwnerChange(key)
}

// rollBack deletes the current version by its id, which may make an older one current.
func (s *simulation) rollBack(key string) {
	v := s.current[key]
	if v == nil {
		return
	}
	s.source.DeleteVersion(key, v.id)
	s.observeOwnerChange(key)
	s.logf("the owner deletes the version %s, which leaves %v", v, s.current[key])
	if s.current[key] != nil {
		s.recordCoverage(rolledBack)
		s.current[key].reinstated = true
	}
}
