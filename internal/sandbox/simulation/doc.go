// Package simulation tests that Archiver loses no object: seeded histories of commands, writers and faults in one
// process, the same histories against copies of the product with planted faults, and signals to the real runner.
// The long variants need the build tag soak.
package simulation
