

response€•ÜÊ :linux

response€•ÜÊ :linux

response€•ÜÊ :linux

response€•ÜÊ :linuxßë,¥¯œ¹îj¾ı±Ú%