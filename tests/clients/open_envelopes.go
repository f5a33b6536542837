// Opens envelopes with Go's crypto/hpke, and with no code of the client.
//
//	go run open_envelopes.go PRIVATE_KEY INFO ENVELOPE...
//
// The arguments are in hex, and so is each line of the output.
package main

import (
	"crypto/ecdh"
	"crypto/hpke"
	"encoding/hex"
	"fmt"
	"os"
)

func main() {
	key := must(hpke.DHKEM(ecdh.P256()).NewPrivateKey(must(hex.DecodeString(os.Args[1]))))
	info := must(hex.DecodeString(os.Args[2]))
	for _, envelope := range os.Args[3:] {
		fmt.Printf("%x\n", must(hpke.Open(key, hpke.HKDFSHA256(), hpke.AES128GCM(), info, must(hex.DecodeString(envelope)))))
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
