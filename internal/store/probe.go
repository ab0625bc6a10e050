package store

// ProbeName, and then a random part, follows a source's prefix in the key of the scratch object that shows whether a
// store honours delete conditions.
const ProbeName = ".archiver-probe-"
