//go:build !unix

package folder

// isAnothers is false here, where a new file takes the permissions of its folder.
func isAnothers(string) bool { return false }
