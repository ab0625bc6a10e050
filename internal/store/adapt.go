package store

// AttributeAdapter is implemented by a Store that cannot hold every attribute of another cloud's objects.
type AttributeAdapter interface {
	// AdaptAttributes returns attributes as the store can hold them, and describes each one that it dropped or changed.
	// It does not modify the maps of attributes.
	AdaptAttributes(attributes Attributes) (adapted Attributes, notSet []string)
}

// AdaptAttributes calls AttributeAdapter.AdaptAttributes, or returns attributes unchanged.
func AdaptAttributes(s Store, attributes Attributes) (adapted Attributes, notSet []string) {
	if adapter, ok := s.(AttributeAdapter); ok {
		return adapter.AdaptAttributes(attributes)
	}
	return attributes, nil
}
