//go:build unix

package folder

import (
	"os"
	"path/filepath"
	"syscall"
)

// isAnothers goes by the secret's owner. Without a secret, root goes by the nearest folder, since it
// alone could make files there that the owner cannot read.
func isAnothers(secret string) bool {
	user := os.Geteuid()
	for nearest := secret; nearest != filepath.Dir(nearest); nearest = filepath.Dir(nearest) {
		if found, err := os.Stat(nearest); err == nil {
			return int(found.Sys().(*syscall.Stat_t).Uid) != user && (user == 0 || nearest == secret)
		}
	}
	return false
}
