
 
crash_by_version€şëÊ5.àbB

features€şëÊ*5™Áe‚

	home_page€şëÊ& 5Èc$Ş

plugins€şëÊ 	5úU

shell€şëÊ5ìq:1.4B§Ä³"KC´¥H{	ÌG