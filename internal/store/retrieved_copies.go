package store

import "context"

// RetrievalCleaner is implemented by a Retriever whose retrieved copies are objects that the service does not expire.
type RetrievalCleaner interface {
	// RemoveExpiredCopies deletes the retrieved copies whose days have ended, whichever process requested them.
	RemoveExpiredCopies(ctx context.Context) error
}

// RemoveExpiredCopies calls RetrievalCleaner.RemoveExpiredCopies, or does nothing.
func RemoveExpiredCopies(ctx context.Context, s Store) error {
	if cleaner, ok := s.(RetrievalCleaner); ok {
		return cleaner.RemoveExpiredCopies(ctx)
	}
	return nil
}
