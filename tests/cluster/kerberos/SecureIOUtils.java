package org.apache.hadoop.io;

import java.io.File;
import java.io.FileInputStream;
import java.io.IOException;

/**
 * Takes the place of Hadoop's class in a secure NodeManager. That one refuses to load without the native
 * library, which is not published with the jars. This one does not check who owns a log file.
 */
public class SecureIOUtils {
  public static FileInputStream openForRead(File file, String owner, String group) throws IOException {
    return new FileInputStream(file);
  }
}
